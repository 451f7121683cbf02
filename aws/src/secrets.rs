//! Secrets Manager.

use crate::sdk::{AwsError, call};
use crate::session::Aws;

impl Aws {
    /// `None` if there is no such secret. One that is not text is empty.
    pub fn secret(&self, name: &str) -> Result<Option<String>, AwsError> {
        match call(self.secrets().get_secret_value().secret_id(name).send()) {
            Err(cause) if cause.is("ResourceNotFoundException") => Ok(None),
            other => Ok(Some(other?.secret_string.unwrap_or_default())),
        }
    }
}
