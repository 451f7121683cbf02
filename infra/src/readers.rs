//! Which buckets the ingest Lambda may read, and with whose credentials.
//!
//! A source in the organisation needs no entry anywhere. Its event names its account, region and bucket, and
//! the name of its role follows from those. IAM keeps that role within the organisation, and the role to its bucket.

use std::borrow::Cow;
use std::collections::HashSet;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use seismo_aws::{ArnPart, Aws, LogBuckets, arn_part};

use crate::deployment::{Deployment, RemoteSource};

pub struct Readers {
    aws: Aws,
    deployment: Deployment,
    /// The stack's own, and those in its `Sources`.
    configured: LogBuckets,
    /// The accounts and regions that are listed, or have announced a log. Only their roles are ever asked for.
    known: Mutex<HashSet<(String, String)>>,
}

impl Readers {
    pub fn new(deployment: &Deployment, aws: &Aws) -> Self {
        let mut readers = Self {
            aws: aws.clone(),
            deployment: deployment.clone(),
            configured: LogBuckets::default(),
            known: Mutex::default(),
        };
        for bucket in deployment.own_buckets() {
            readers.configured.add(bucket, || aws.clone());
        }
        for source in &deployment.sources {
            let reader = readers.admit(source);
            readers.configured.add(&source.bucket, || reader);
        }
        readers
    }

    /// Where a log from `origin`, and its bodies, may be. A member of the organisation is kept to its own bucket,
    /// so that its records cannot point at another's bodies.
    pub fn buckets(&self, origin: Option<&RemoteSource>) -> Result<Cow<'_, LogBuckets>> {
        let is_member = |source: &&RemoteSource| {
            self.deployment.organization.is_some() && !self.configured.has(&source.bucket)
        };
        let Some(source) = origin.filter(is_member) else { return Ok(Cow::Borrowed(&self.configured)) };
        ensure!(source.is_well_formed(), "the event does not name an AWS account and region");
        let mut own = LogBuckets::default();
        own.add(&source.bucket, || self.admit(source));
        Ok(Cow::Owned(own))
    }

    /// The source stack's role there, or else the function's own. A record may name any account at all.
    pub fn credentials(&self, account: &str, region: &str) -> Aws {
        if !self.known.lock().contains(&(account.to_owned(), region.to_owned())) {
            return self.aws.in_region(region);
        }
        let partition = arn_part(&self.deployment.platform_topic, ArnPart::Partition);
        let role = format!("arn:{partition}:iam::{account}:role/{}-reader-{region}", self.deployment.stack);
        self.aws.as_role(&role).in_region(region)
    }

    fn admit(&self, source: &RemoteSource) -> Aws {
        self.known.lock().insert((source.account.clone(), source.region.clone()));
        self.credentials(&source.account, &source.region)
    }
}
