//! Turns the INPUTs that a user names into sources, and into places to look for overflow bodies.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Result;
use seismo_ingest::{Bodies, LocalLogs, Source};
use seismo_model::TimeRange;
use seismo_pipeline::staging::STAGING;
use seismo_pipeline::{REJECTED, STATE};
use seismo_project::{PRICES_FILE, PublishedContracts};
use seismo_store::S3Url;
use seismo_tables::{CALLER_HOURLY, DAMAGED, FINDINGS, GRADES, INVOCATIONS, SPEND_ROLLUP};

use super::cloud::RemoteLogs;
use super::context::Context;
use super::data::Data;
use super::exit::usage;

pub enum Input<'a> {
    Standard,
    Local(&'a Path),
    S3(S3Url),
    LogGroup(&'a str),
}

impl<'a> Input<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        Ok(match (S3Url::parse(text), text.strip_prefix("logs:")) {
            (Some(url), _) => Self::S3(url),
            (_, Some(group)) if !group.is_empty() => Self::LogGroup(group),
            _ if text == "-" => Self::Standard,
            _ if Path::new(text).exists() => Self::Local(Path::new(text)),
            _ => return Err(usage(format!("the input {text} does not exist"))),
        })
    }
}

pub struct BodyPlaces {
    local: LocalLogs,
    pub remote: RemoteLogs,
}

impl BodyPlaces {
    pub fn new(body_buckets: &[String], data: &Data) -> Result<Self> {
        Ok(Self { local: LocalLogs::default(), remote: RemoteLogs::new(body_buckets, data.bucket())? })
    }

    /// Returns the input's sources if it is on AWS. Local inputs may overlap, so theirs are listed together.
    pub fn add(&mut self, input: &Input, range: TimeRange, own_files: &[PathBuf]) -> Result<Vec<Source>> {
        match input {
            Input::Standard => Ok(Vec::new()),
            Input::Local(path) => self.local.add(path, own_files).map(|()| Vec::new()),
            Input::LogGroup(group) => Ok(vec![self.remote.group(group, range)?]),
            Input::S3(url) => self.remote.objects(url, range),
        }
    }

    pub fn local_sources(&self) -> Vec<Source> {
        self.local.sources()
    }
}

impl Bodies for BodyPlaces {
    fn open(&self, pointer: &str) -> io::Result<Option<Box<dyn Read + Send>>> {
        self.local.open(pointer)?.map_or_else(|| self.remote.open(pointer), |body| Ok(Some(body)))
    }
}

pub fn gather(
    inputs: &[Input],
    body_buckets: &[String],
    range: TimeRange,
    data: &Data,
    out: &Path,
    context: &Context,
) -> Result<(Vec<Source>, BodyPlaces)> {
    let mut places = BodyPlaces::new(body_buckets, data)?;
    let mut sources = Vec::new();
    let own_files = own_files(&context.project_folder, out);
    for input in inputs {
        sources.extend(places.add(input, range, &own_files)?);
    }
    sources.extend(places.local_sources());
    if inputs.iter().any(|input| matches!(input, Input::Standard)) {
        sources.push(Source {
            name: "-".into(),
            size: None,
            stamp: None,
            open: Box::new(|| Ok(Box::new(io::stdin()))),
        });
    }
    Ok((sources, places))
}

/// The project and the tables may lie inside an input folder, and are not logs.
pub fn own_files(project: &Path, data: &Path) -> Vec<PathBuf> {
    let in_project = ["seismo.yaml", "seismo.yml", "prompts", PRICES_FILE].map(|name| project.join(name));
    let in_data = [
        INVOCATIONS,
        CALLER_HOURLY,
        DAMAGED,
        FINDINGS,
        GRADES,
        REJECTED,
        SPEND_ROLLUP,
        STAGING,
        STATE,
        "project/files.json",
        PublishedContracts::IN_DATA,
    ]
    .map(|name| data.join(name));
    in_project.iter().chain(&in_data).filter_map(|path| fs::canonicalize(path).ok()).collect()
}
