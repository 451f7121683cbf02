//! `seismo watch`: what a stack's functions do, in one process that polls.

mod output;
mod polling;
mod troubles;
mod watcher;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};
use seismo_alarms::{PERIOD_STEP, step_start};
use seismo_notify::{Delivery, Dispatcher};
use seismo_project::{Project, parse_duration};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::context::Context;
use super::data::Data;
use super::exit::{Status, usage};
use super::selection::Moment;
use super::{cloud, screen};
use polling::Inputs;
use watcher::Watcher;

const RETRY_AFTER: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_SETTING: SignedDuration = SignedDuration::from_hours(24);
const STOP_NOTICED_WITHIN: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// Folders or files of logs, s3://BUCKET/PREFIX, or logs:GROUP
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<String>,
    /// A folder or s3://BUCKET/PREFIX for the tables, and for what has been decided and sent
    #[arg(long, value_name = "DATA")]
    out: String,
    /// How far back a first start reads [default: all of a folder, and 24h of a bucket or log group]
    #[arg(long, value_name = "TIME", value_parser = Moment::parse)]
    since: Option<Moment>,
    /// How long after its end a period is decided. It must cover a call's duration and its log's delivery
    #[arg(long, value_name = "LENGTH", default_value = "3m", value_parser = length)]
    lateness: SignedDuration,
    /// How often to look for logs, besides when a period closes [default: 5s for a folder, 1m for a bucket, 5m for a log group]
    #[arg(long, value_name = "LENGTH", value_parser = length)]
    every: Option<SignedDuration>,
    /// Follow overflow pointers into this bucket too, besides those of the inputs
    #[arg(long, value_name = "BUCKET")]
    body_bucket: Vec<String>,
    /// Load, decide and notify once, and exit
    #[arg(long)]
    once: bool,
}

fn length(text: &str) -> Result<SignedDuration, &'static str> {
    let is_sensible = |length: &SignedDuration| (SignedDuration::ZERO..=LONGEST_SETTING).contains(length);
    parse_duration(text).filter(is_sensible).ok_or("write a length of up to a day, like 30s or 5m")
}

pub fn run(args: &Args, context: &Context) -> Result<Status> {
    let is_stopping = stop_on_signals()?;
    let has_time = || !is_stopping.load(Ordering::Relaxed);
    let inputs = Inputs::parse(args)?;
    let every = args.every.unwrap_or(inputs.usual_interval());
    let data = Data::create(&args.out, context)?;
    if cloud::has_stack(&data)? {
        return Err(usage(format!(
            "a stack already decides and notifies from {}; give another --out",
            args.out
        )));
    }

    let local = match (context.project(), Project::kept_files(data.store())?) {
        // One team's typo must not stop everyone's pages. Each poll reports it.
        (Err(_), kept) if !kept.is_empty() => Project::from_files(&kept)?,
        (local, _) => local?,
    };

    let cloud = cloud::for_delivery(data.aws.clone());
    let dispatcher = Dispatcher::new(&cloud, None);
    let (is_json, has_undelivered) = (context.json, AtomicBool::default());
    let report = |notification: &_, failure: Option<&_>| {
        has_undelivered.fetch_or(failure.is_some(), Ordering::Relaxed);
        output::attempt(notification, failure, is_json);
    };
    let delivery = Delivery { dispatcher: &dispatcher, report: &report, has_time: &has_time };
    let mut watcher = Watcher::start(args, context, inputs, data, local, &delivery)?;
    if args.once {
        watcher.poll()?;
        if !watcher.is_well() {
            bail!("some of the work is left for the next run");
        }
        if has_undelivered.load(Ordering::Relaxed) {
            bail!("a message was not delivered");
        }
        return Ok(Status::Done);
    }

    screen::note(format!("watching {}; stop with Ctrl-C", args.inputs.join(", ")));
    while has_time() {
        let started = context.clock.now();
        watcher.poll()?;
        let now = context.clock.now();
        let next_close = step_start(started - args.lateness) + PERIOD_STEP + args.lateness;
        let interval = if watcher.is_well() { every } else { every.min(RETRY_AFTER) };
        // A large file that keeps growing is read whole each time, and must not keep a core busy.
        let next_poll = next_close.min(now + interval.max(now.duration_since(started) * 2));
        wait_until(next_poll, &mut watcher, context, &has_time);
    }
    watcher.stop()?;
    screen::note("stopped; starting again carries on from here");
    Ok(Status::Done)
}

/// Meanwhile, sends each message whose backoff ends.
fn wait_until(at: Timestamp, watcher: &mut Watcher, context: &Context, has_time: &dyn Fn() -> bool) {
    loop {
        std::thread::sleep(STOP_NOTICED_WITHIN);
        let now = context.clock.now();
        if now >= at || !has_time() {
            return;
        }
        watcher.retry_if_due(now);
    }
}

/// The first signal lets a message that is on its way be recorded as sent. A second ends the process at once.
fn stop_on_signals() -> Result<Arc<AtomicBool>> {
    let is_stopping = Arc::<AtomicBool>::default();
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(
            signal,
            Status::Interrupted as i32,
            is_stopping.clone(),
        )?;
        signal_hook::flag::register(signal, is_stopping.clone())?;
    }
    Ok(is_stopping)
}
