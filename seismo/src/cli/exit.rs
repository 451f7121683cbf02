//! How a command ends.

use seismo_model::nearest;
use seismo_project::Project;

#[derive(Clone, Copy)]
pub enum Status {
    Done = 0,
    Failed = 1,
    Usage = 2,
    SomeRejected = 3,
    Regression = 4,
    Undecided = 5,
    Interrupted = 130,
}

/// The user must change the command, or what it names.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(String);

pub fn usage(message: impl Into<String>) -> anyhow::Error {
    Usage(message.into()).into()
}

/// `holder` says whose project it is.
pub fn no_such_prompt(holder: &str, prompt: &str, project: &Project) -> anyhow::Error {
    let guess = nearest(prompt, project.prompts.keys().map(String::as_str));
    let guess = guess.map(|name| format!("; did you mean {name}?")).unwrap_or_default();
    usage(format!("{holder} has no prompt named {prompt}{guess}"))
}
