//! Rows become signals, signals findings and incidents, and those messages. All is a pure function of event time.

mod budget;
mod compare;
mod conversations;
mod driver;
mod fleet;
mod keyed;
pub mod messages;
mod metrics;
mod moments;
mod monitor;
mod notice;
mod platform;
mod policy;
mod replay;
mod rules;
mod sample;
mod sequential;
mod signal_table;
mod signals;
mod step;
mod subject;
mod surge;
mod turn;
mod versions;
mod watch;

pub use budget::Spending;
pub use compare::{
    Compared, Comparison, DEFAULT_TOLERANCES, Judgement, Measure, Measured, Tolerances, judge_against_floor,
};
pub use driver::{Decided, Driver};
pub use metrics::{Dimensions, Metric, Point, label};
pub use monitor::Monitor;
pub use notice::{Ending, Figures, Kind, Kinds, Move, Notice, Sample};
pub use platform::{PlatformFinding, PlatformNotice};
pub use policy::{Caps, Event, Policy};
pub use replay::{Incident, Replayed};
pub use rules::{Counts, Mode, PERIOD_STEP, Rule, Settings, step_start};
pub use signal_table::{Read, SIGNALS, Signal};
pub use step::Steps;
pub use subject::{Series, SliceKey, UNVERSIONED};
pub use watch::{Change, Firing, Learned, Watch};
