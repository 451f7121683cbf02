//! Sends notifications to chat, pagers, webhooks and SNS. A stack, `watch` and `alarms test` all use this.

mod address;
mod courier;
mod deliver;
mod formats;
mod http;

pub use courier::{Cloud, Courier};
pub use deliver::{Delivery, Report};
