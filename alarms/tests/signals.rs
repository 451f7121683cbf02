//! The signal engine, on seeded traffic. `examples/simulate.rs` has the full figures.

mod traffic;

use seismo_alarms::{Figures, Kind, Monitor, Tracker};
use seismo_model::Row;
use traffic::{CHANGES, Change, DAY, Found, HOUR, Load, Service, at, decide, fail, replay};

const DAILY: Service = Service { load: Load::Daily, calls: 8.0, turns: 1.0 };
const CHATS: Service = Service { load: Load::Daily, calls: 8.0, turns: 6.0 };
/// On a Friday morning.
const CHANGED_AT: i64 = 2 * DAY + 10 * HOUR;
const SHORTER: Change = |row, _| row.response_chars = row.response_chars.map(|chars| chars / 2);

fn kinds(found: &Found) -> Vec<Kind> {
    found.notices.iter().map(|notice| notice.kind).collect()
}

#[test]
fn each_change_is_one_notice_of_its_own_kind() {
    for (seed, (name, kind, change)) in CHANGES.into_iter().enumerate() {
        let end = CHANGED_AT + 10 * HOUR;
        let found = replay(DAILY, seed as u64, end, &[(CHANGED_AT..end, change)]);
        // Before the change, the wandering failure rate may really fall below the floor.
        let pages = found.incidents.iter().filter(|page| page.opened_at > at(CHANGED_AT)).count();
        assert_eq!((kinds(&found), pages), (vec![kind], 0), "{name}: {:?}", found.notices);
        assert!(found.notices[0].opened_at > at(CHANGED_AT), "{name}");
    }
}

#[test]
fn healthy_traffic_is_quiet_through_a_weekend() {
    for service in [DAILY, CHATS, Service { load: Load::OfficeHours, ..DAILY }] {
        let found = replay(service, 1, 9 * DAY, &[]);
        assert_eq!((kinds(&found), found.incidents.len()), (vec![], 0));
    }
}

#[test]
fn a_nightly_job_is_news_on_its_first_two_nights_at_most() {
    let found = replay(Service { load: Load::WithNightlyJob, calls: 4.0, turns: 1.0 }, 2, 9 * DAY, &[]);
    assert!(found.notices.iter().all(|notice| notice.opened_at < at(3 * DAY)), "{:?}", found.notices);
    assert!(found.notices.len() <= 2, "{:?}", found.notices);
}

#[test]
fn the_hours_between_nightly_jobs_are_no_change_in_a_slice() {
    let found = replay(Service { load: Load::WithNightlyJob, calls: 5.0, turns: 1.0 }, 3, 15 * DAY, &[]);
    assert!(found.notices.iter().all(|notice| notice.opened_at < at(3 * DAY)), "{:?}", found.notices);
}

#[test]
fn what_happens_every_weekend_is_news_only_on_the_first_two() {
    let weekends = [3, 10, 17].map(|day| (day * DAY..(day + 2) * DAY, SHORTER));
    let found = replay(DAILY, 3, 20 * DAY, &weekends);
    assert_eq!(kinds(&found), [Kind::LengthShift; 2], "{:?}", found.notices);
    assert!(found.notices.iter().all(|notice| notice.opened_at < at(13 * DAY) && !notice.is_open()));
}

#[test]
fn harm_at_the_same_hour_is_news_every_day() {
    let refusals: Change = |row, rng| row.refused = Some(rng.f64() < 0.4);
    let days = [2, 3, 4, 5].map(|day| (day * DAY + 13 * HOUR..day * DAY + 15 * HOUR, refusals));
    assert_eq!(kinds(&replay(DAILY, 9, 6 * DAY, &days)), [Kind::RefusalShift; 4]);
}

#[test]
fn a_slide_of_five_percent_a_day_is_one_notice_within_five_days() {
    let shrinking: Change = |row, _| {
        let days = row.started_at.duration_since(at(CHANGED_AT)).as_secs_f64() / DAY as f64;
        row.response_chars = row.response_chars.map(|chars| (chars as f64 * 0.95_f64.powf(days)) as i64);
    };
    let end = CHANGED_AT + 8 * DAY;
    let found = replay(DAILY, 10, end, &[(CHANGED_AT..end, shrinking)]);
    let [notice] = &found.notices[..] else { panic!("{:?}", found.notices) };
    assert_eq!((notice.kind, notice.moved[0].is_gradual, notice.is_open()), (Kind::LengthShift, true, true));
    assert!(notice.opened_at < at(CHANGED_AT + 5 * DAY), "{notice:?}");
}

#[test]
fn a_change_that_lasts_is_the_baseline_for_the_next() {
    let (next, end) = (CHANGED_AT + 3 * DAY, CHANGED_AT + 4 * DAY);
    let found = replay(DAILY, 4, end, &[(CHANGED_AT..end, SHORTER), (next..end, SHORTER)]);
    assert_eq!(kinds(&found), [Kind::LengthShift; 2]);
    let Figures::Moved(second) = &found.notices[1].figures else { panic!("a shift has its move") };
    assert!((240.0..300.0).contains(&second.before) && second.after < 170.0, "{second:?}");
}

#[test]
fn a_canary_is_compared_with_the_version_before_it() {
    let canary: Change = |row, rng| {
        if rng.f64() < 0.1 {
            row.prompt_version = Some("2".into());
            SHORTER(row, rng);
        }
    };
    let end = CHANGED_AT + 20 * HOUR;
    let found = replay(DAILY, 5, end, &[(CHANGED_AT..end, canary)]);
    let [notice] = &found.notices[..] else { panic!("{:?}", found.notices) };
    assert_eq!((notice.about.version.as_deref(), notice.compared_with.as_deref()), (Some("2"), Some("1")));
}

#[test]
fn a_break_that_begins_only_in_later_turns_pages() {
    let later_turns: Change = |row, _| {
        if row.message_count > Some(5) {
            fail(row)
        }
    };
    let end = CHANGED_AT + HOUR;
    let found = replay(Service { calls: 15.0, ..CHATS }, 6, end, &[(CHANGED_AT..end, later_turns)]);
    assert_eq!(found.incidents.len(), 1);
}

#[test]
fn a_monitor_that_is_stored_after_every_few_steps_finds_what_a_replay_does() {
    let steps = || {
        CHATS.steps(7).take(2 * 288).enumerate().map(|(step, mut rows): (usize, Vec<Row>)| {
            rows.iter_mut().filter(|_| step > 400).for_each(|row| row.response_chars = Some(60));
            rows
        })
    };
    let (mut whole, mut resumed, mut monitor) = (Tracker::default(), Tracker::default(), Monitor::default());
    decide(&mut Monitor::default(), &mut whole, steps());
    for some in steps().collect::<Vec<_>>().chunks(7) {
        decide(&mut monitor, &mut resumed, some.to_vec());
        monitor = serde_json::from_str(&serde_json::to_string(&monitor).unwrap()).unwrap();
    }
    let (whole, resumed) = (Found::from(whole), Found::from(resumed));
    assert_eq!((kinds(&whole), &whole.notices), (vec![Kind::LengthShift], &resumed.notices));
}

#[test]
fn state_stops_growing_after_eight_days() {
    let (mut monitor, mut steps) = (Monitor::default(), Service { calls: 3.0, ..CHATS }.steps(8));
    let mut size_after = |days: usize| {
        decide(&mut monitor, &mut Tracker::default(), steps.by_ref().take(days * 288));
        serde_json::to_string(&monitor).unwrap().len()
    };
    let (full, later) = (size_after(9), size_after(7));
    assert!(later < full + full / 10 && later < 150_000, "{full} bytes, then {later}");
}
