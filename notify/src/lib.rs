//! Sends notifications to chat, pagers, webhooks and SNS. A stack, `watch` and `alarms test` all use this.

mod address;
mod deliver;
mod dispatcher;
mod formats;
mod http;

pub use deliver::{Delivery, Report};
pub use dispatcher::{Cloud, Dispatcher};
