//! The only place that joins the stages. Log bytes become judged, attributed and priced rows, which are committed;
//! stored rows are rewritten, and evaluated.

pub mod batch_job;
mod checkpoints;
mod digest;
mod evaluate;
mod follow;
mod forget;
mod load;
pub mod mutes;
mod notification;
mod notify;
mod outbox;
mod read;
mod recheck;
mod rejected;
mod reprice;
mod schedule;
pub mod staging;
mod state;

pub use digest::{Digest, Pipeline};
pub use evaluate::{Until, evaluate, replay};
pub use follow::{Follower, Poll, Polled};
pub use forget::{Forgotten, forget, preview_forget};
pub use load::{Load, Loaded, Tally};
pub use notification::{Notification, NotificationKind};
pub use notify::Sender;
pub use outbox::{Outbox, Retry, Undelivered};
pub use read::SourceReader;
pub use recheck::{ToRecheck, outdated_verdicts, upgrade_files};
pub use rejected::{REJECTED, keep_rejections};
pub use reprice::{Move, Repriced, reprice};
pub use schedule::{Decider, OpenIncident, open_incidents};
pub use seismo_tables::{hash_key, stored_hash_key};
pub use state::State;

/// The folder of DATA for what seismo remembers between runs.
pub const STATE: &str = "state";
