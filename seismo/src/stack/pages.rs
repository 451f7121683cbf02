//! What an owner is told, and how it gets there.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use seismo_alarms::{Ending, Finding, Mode, News, Notice, Series, Use, label};
use seismo_project::Project;
use seismo_store::sdk::AwsError;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use twox_hash::XxHash3_128;

use super::state::State;
use super::{Deployment, Stack, log, log_failure};
use crate::aws::Aws;
use crate::format::{limit, minute, printable, quoted};
use crate::telling;

/// A run that claimed a letter this long ago has died. The next run is later than this, and so resends it.
const CLAIM_LASTS: SignedDuration = SignedDuration::from_mins(2);
const OWNER_ATTEMPTS: u32 = 2;
const MAX_SUBJECT_BYTES: usize = 99;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Letter {
    /// The same for an incident's page and its recovery.
    incident: String,
    /// `page`, `notice`, `recovery` or `release`.
    kind: String,
    about: Use,
    owner_topic: Option<String>,
    subject: String,
    text: String,
    claimed_at: Option<Timestamp>,
    attempts: u32,
}

impl Letter {
    pub fn write(news: &News, project: &Project, deployment: &Deployment, region: &str) -> Option<Self> {
        let data = format!("s3://{}", deployment.data_bucket);
        let about = |series: &Series| Use {
            caller: None,
            environment: series.environment.clone(),
            prompt: Some(series.prompt.clone()),
            version: Some(series.version.clone()),
        };
        let (kind, title, about, identity, lines) = match news {
            News::Changed { .. } => return None,
            News::Opened { series, at, trips } => {
                let (settings, prompt) = (project.alarm(series)?, quoted(&series.prompt));
                let mut lines =
                    vec![format!("{series} has been in alarm since {} UTC.", minute(*at)), String::new()];
                lines.extend(telling::evidence(trips.iter(), &settings));
                lines.extend([
                    String::new(),
                    format!("Floor: {}", limit(settings.floor)),
                    format!("Owner: {}", project.prompts.get(&series.prompt)?.owner),
                    String::new(),
                    "Run next:".into(),
                    format!("  seismo explain {data} {prompt} --since 2d"),
                    format!("  seismo alarms mute {prompt} --until 4h --reason '...' --data {data}"),
                ]);
                if project.prompts.get(&series.prompt)?.is_published(&series.version) {
                    let registry = project.registry.as_ref().map_or("REGISTRY".into(), quoted);
                    let version = &series.version;
                    lines.push(format!(
                        "  seismo release rollback {prompt} --from {version} --registry {registry}"
                    ));
                }
                lines.extend([
                    String::new(),
                    format!("Dashboard: https://console.aws.amazon.com/cloudwatch/home?region={region}#dashboards/dashboard/{}-{region}", deployment.stack),
                    "You will hear of this incident once more, when it recovers or is replaced.".into(),
                ]);
                let (kind, title) =
                    if settings.mode == Mode::Page { ("page", "PAGE") } else { ("notice", "Notice") };
                (kind, format!("{title}: {series}"), about(series), json!([series, at]), lines)
            }
            News::Over { series, opened_at, at, ending } => {
                let (title, how) = match ending {
                    Ending::Recovered => ("Recovered", "recovered"),
                    _ => ("Replaced", "had given way to other versions"),
                };
                let (at, since) = (minute(*at), minute(*opened_at));
                let line = format!("{series} {how} at {at} UTC. It had been in alarm since {since}.");
                (
                    "recovery",
                    format!("{title}: {series}"),
                    about(series),
                    json!([series, opened_at]),
                    vec![line],
                )
            }
            News::Abandoned { series, opened_at } => {
                let lines = vec![
                    format!(
                        "{series} had been in alarm since {} UTC, and has not recovered.",
                        minute(*opened_at)
                    ),
                    "A `seismo sync` has removed its sidecar, so it is no longer checked, and pages nobody."
                        .into(),
                    "If that was a mistake, sync the project that has it.".into(),
                ];
                (
                    "notice",
                    format!("No longer watched: {series}"),
                    about(series),
                    json!([series, opened_at, "abandoned"]),
                    lines,
                )
            }
            News::Noticed(notice) => {
                let mut lines = vec![telling::headline(notice), String::new()];
                lines.extend(telling::details(notice));
                lines.extend([String::new(), format!("Run next: {}", telling::next_command(notice, &data))]);
                ("notice", format!("Notice: {}", lines[0]), notice.about.clone(), json!(notice), lines)
            }
        };
        let owner_topic = match news {
            News::Noticed(Notice { finding: Finding::Budget { team, .. }, .. }) => {
                project.budgets.get(team)?.topic.clone()
            }
            _ => about.prompt.as_ref().and_then(|prompt| project.prompts.get(prompt)?.owner.topic.clone()),
        };
        Some(Self { owner_topic, ..Self::new(kind, &title, about, &identity, lines, deployment) })
    }

    /// `number` is the step's place in its prompt's history.
    #[cfg(feature = "release")]
    pub fn about_release(
        title: &str,
        prompt: &str,
        version: &str,
        number: usize,
        lines: Vec<String>,
        project: &Project,
        deployment: &Deployment,
    ) -> Self {
        let about = Use {
            caller: None,
            environment: None,
            prompt: Some(prompt.into()),
            version: Some(version.into()),
        };
        Self {
            owner_topic: project.prompts.get(prompt).and_then(|prompt| prompt.owner.topic.clone()),
            // It counts no attempts, so any failure sends it to the platform at once.
            attempts: OWNER_ATTEMPTS,
            ..Self::new("release", title, about, &json!([prompt, number]), lines, deployment)
        }
    }

    fn new(
        kind: &str,
        title: &str,
        about: Use,
        identity: &Value,
        mut lines: Vec<String>,
        deployment: &Deployment,
    ) -> Self {
        let incident =
            format!("{:032x}", XxHash3_128::oneshot(format!("{}{identity}", deployment.stack).as_bytes()));
        lines.push(format!("Reference {incident}"));
        // SNS wants a subject in printable ASCII, of under 100 characters.
        let ascii = |c: char| if c.is_ascii_graphic() || c == ' ' { c } else { '?' };
        let subject = format!("[seismo] {title}").chars().map(ascii).take(MAX_SUBJECT_BYTES).collect();
        let text = lines.iter().map(|line| printable(line) + "\n").collect();
        Self {
            incident,
            kind: kind.into(),
            about,
            owner_topic: None,
            subject,
            text,
            claimed_at: None,
            attempts: 0,
        }
    }

    fn id(&self) -> String {
        format!("{}-{}", self.incident, self.kind)
    }

    pub fn send(&self, aws: &Aws, deployment: &Deployment) -> Result<()> {
        let Letter { incident, kind, about, subject, text, .. } = self;
        let named = [("prompt", &about.prompt), ("version", &about.version)]
            .into_iter()
            .filter_map(|(key, name)| Some((key, label(name.as_ref()?))));
        let attributes: Vec<_> =
            [("kind", kind.clone()), ("incident", incident.clone())].into_iter().chain(named).collect();
        let publish = |topic: &str, text: &str| {
            aws.publish(topic, &self.id(), subject, text, &attributes)?;
            log("sent", json!({"kind": kind, "subject": subject, "topic": topic}));
            anyhow::Ok(())
        };
        match self.owner_topic.as_deref().map(|topic| publish(topic, text)) {
            Some(Ok(())) => Ok(()),
            None => publish(&deployment.platform_topic, text),
            // The next run tries the owner once more.
            Some(Err(cause))
                if self.attempts < OWNER_ATTEMPTS
                    && !cause.downcast_ref().is_some_and(AwsError::is_final) =>
            {
                Err(cause)
            }
            Some(Err(cause)) => {
                log_failure("telling an owner", &cause);
                publish(
                    &deployment.platform_topic,
                    &format!("{text}\nPlease pass this on. It did not reach its owner: {cause:#}\n"),
                )
            }
        }
    }
}

impl Stack {
    /// Claims the letters that nobody is sending, so that overlapping runs send each once. Only a crash
    /// between sending one and striking it off repeats it.
    pub(super) fn deliver(&self, now: Timestamp) -> Result<()> {
        let (_, claimed) = State::update(self.store(), |state| {
            let is_free = |letter: &&mut Letter| letter.claimed_at.is_none_or(|at| now >= at + CLAIM_LASTS);
            let free = state.outbox.iter_mut().filter(is_free);
            let claim = |letter: &mut Letter| {
                letter.claimed_at = Some(now);
                letter.attempts += 1;
                letter.clone()
            };
            Ok(free.map(claim).collect::<Vec<_>>())
        })?;
        let mut outcome = Ok(());
        for letter in claimed {
            let strike_off = |state: &mut State| {
                state.outbox.retain(|other| other.id() != letter.id());
                Ok(())
            };
            outcome = letter
                .send(&self.aws, &self.deployment)
                .and_then(|()| State::update(self.store(), strike_off).map(drop))
                .and(outcome);
        }
        outcome
    }
}
