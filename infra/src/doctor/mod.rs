//! Looks at each link from Bedrock to an owner's topic, and says how to fix those that are broken.

mod destinations;
mod finding;
mod logging;
mod running;

pub use finding::{Diagnosis, Health};
pub use logging::{check_logging, enable_logging};
pub use running::check_stack;
