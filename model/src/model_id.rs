//! The forms that a logged `modelId` takes.

use strum::{EnumString, IntoStaticStr, VariantNames};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, EnumString, IntoStaticStr, VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum Routing {
    Global,
    Geo,
    Regional,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelId<'a> {
    Foundation {
        model: &'a str,
        routing: Routing,
        /// The routing prefix, such as `us` or `global`.
        prefix: Option<&'a str>,
    },
    ApplicationProfile,
    Router,
    Prompt {
        id: &'a str,
        version: Option<&'a str>,
    },
    /// Paid for by the hour or minute, so a call has no price of its own.
    Capacity,
    OtherArn,
}

impl<'a> ModelId<'a> {
    pub fn parse(logged: &'a str) -> Self {
        let Some(arn) = logged.strip_prefix("arn:") else { return Self::foundation(logged) };
        let resource = arn.splitn(5, ':').nth(4).unwrap_or_default();
        match resource.split_once('/').unwrap_or((resource, "")) {
            ("foundation-model" | "inference-profile", id) if !id.is_empty() => Self::foundation(id),
            ("application-inference-profile", _) => Self::ApplicationProfile,
            ("prompt-router" | "default-prompt-router", _) => Self::Router,
            ("prompt", name) if !name.is_empty() => {
                let (id, version) = name.split_once(':').unwrap_or((name, ""));
                Self::Prompt { id, version: Some(version).filter(|version| !version.is_empty()) }
            }
            ("provisioned-model" | "imported-model" | "endpoint", _) => Self::Capacity,
            _ => Self::OtherArn,
        }
    }

    /// No provider has a two-letter name, so a new geography needs no new release.
    fn foundation(id: &'a str) -> Self {
        // For a match this near the start, searching for a set of characters is faster than searching for one.
        let (prefix, model) = id.split_once(['.']).unwrap_or(("", id));
        let routing = match prefix {
            "global" => Routing::Global,
            "apac" | "us-gov" => Routing::Geo,
            _ if prefix.len() == 2 => Routing::Geo,
            _ => return Self::Foundation { model: id, routing: Routing::Regional, prefix: None },
        };
        Self::Foundation { model, routing, prefix: Some(prefix) }
    }
}
