//! All that the commands need of AWS to read logs and open tables. `no_cloud.rs` stands in for a build without it.

use std::io::{self, Read};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail};
use seismo_ingest::Bodies;
use seismo_model::TimeRange;
use seismo_notify::Cloud;
use seismo_store::{S3Url, Store};

use super::context::Context;
use super::data::Data;
use super::exit::usage;

use seismo_attribution::Catalog;
pub use seismo_aws::Aws;
use seismo_aws::BedrockCatalog;
use seismo_aws::LogBuckets;
use seismo_aws::log_group_source;
use seismo_infra::{Deployment, OnAws};
use seismo_ingest::Source;

/// Work on S3 waits on the network, so it takes more threads than there are cores.
const NETWORK_THREADS: usize = 12;

pub fn connect() -> Aws {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    // This fails only if the pool exists already, and then that one serves.
    let _ = rayon::ThreadPoolBuilder::new().num_threads(cores.max(NETWORK_THREADS)).build_global();
    Aws::from_environment()
}

pub fn open_bucket(url: S3Url) -> Result<(Arc<dyn Store>, Aws)> {
    let aws = connect().beside_bucket(&url.bucket);
    Ok((Arc::new(aws.store(url)), aws))
}

pub fn catalog(aws: Aws) -> Box<dyn Catalog> {
    Box::new(BedrockCatalog(move |_: &str, region: &str| aws.in_region(region)))
}

/// Secrets are read in the region of DATA's bucket, or else in the environment's.
pub fn for_delivery(beside_data: Option<Aws>) -> impl Cloud {
    let aws = beside_data.map(OnceLock::from).unwrap_or_default();
    OnAws(move || aws.get_or_init(connect).clone())
}

pub fn has_stack(data: &Data) -> Result<bool> {
    Ok(data.aws.is_some() && Deployment::read(data.store())?.is_some())
}

/// Logs and overflow bodies on AWS. Nothing connects until one is named.
#[derive(Default)]
pub struct RemoteLogs {
    aws: OnceLock<Aws>,
    buckets: LogBuckets,
}

impl RemoteLogs {
    /// Follows overflow pointers into `body_buckets`, and into those of the stack that `data` belongs to.
    pub fn new(body_buckets: &[String], data: &Data) -> Result<Self> {
        let mut logs = Self::default();
        let deployment = Deployment::read(data.store())?.filter(|_| data.aws.is_some());
        for name in body_buckets.iter().chain(deployment.iter().flat_map(Deployment::own_buckets)) {
            logs.allow(&S3Url::parse(name).map_or_else(|| name.clone(), |url| url.bucket));
        }
        Ok(logs)
    }

    fn allow(&mut self, bucket: &str) {
        self.buckets.add(bucket, || self.aws.get_or_init(connect).beside_bucket(bucket));
    }

    pub fn objects(&mut self, url: &S3Url, range: TimeRange) -> Result<Vec<Source>> {
        self.allow(&url.bucket);
        self.buckets.sources(url, range)
    }

    pub fn group(&self, name: &str, range: TimeRange) -> Result<Source> {
        Ok(log_group_source(self.aws.get_or_init(connect), name, range))
    }
}

impl Bodies for RemoteLogs {
    fn open(&self, pointer: &str) -> io::Result<Option<Box<dyn Read + Send>>> {
        self.buckets.open(pointer)
    }
}

/// For the commands that are about a deployed stack.
#[derive(clap::Args)]
pub struct StackData {
    /// The stack's data bucket, as s3://BUCKET
    #[arg(long, value_name = "DATA", env = "SEISMO_DATA")]
    pub data: String,
}

impl StackData {
    pub fn open(&self, context: &Context) -> Result<Data> {
        if S3Url::parse(&self.data).is_none_or(|url| !url.key.is_empty()) {
            return Err(usage(format!(
                "--data must be the stack's data bucket, as s3://BUCKET, and not {}",
                self.data
            )));
        }
        Data::open(&self.data, context)
    }

    pub fn deployed(&self, context: &Context) -> Result<(Data, Aws, Deployment)> {
        let data = self.open(context)?;
        match (data.aws.clone(), Deployment::read(data.store())?) {
            (Some(aws), Some(deployment)) => Ok((data, aws, deployment)),
            _ => bail!(
                "no stack has run on {}; a new one first runs within five minutes, and its Data output is the value to give",
                self.data
            ),
        }
    }
}
