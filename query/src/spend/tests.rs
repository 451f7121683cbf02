use std::sync::{Arc, LazyLock};

use jiff::SignedDuration;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use seismo_model::{Row, Traffic, VerdictKind};
use seismo_store::testing::Memory;
use seismo_tables::Purpose;

use super::*;
use crate::test_calls::{call, start};

/// One model's long context begins where the rollup does not divide calls.
const SETTINGS: &str = "version: 1\nprices: {overrides: [{model: acme.private-v1, input: 1, output: 4, cache_read: 0.1, \
    cache_write: 1, long_context: {above: 50500, input: 2, output: 6, cache_read: 0.2, cache_write: 2}}]}";
static PROJECT: LazyLock<Project> =
    LazyLock::new(|| Project::from_files(&[("seismo.yaml".into(), SETTINGS.into())].into()).unwrap());
const DAY: SignedDuration = SignedDuration::from_hours(24);

/// In files of so many calls, with no rollup yet.
fn stored(rows: &mut [Row], length: usize) -> Tables {
    // A last call, so that the later span is whole.
    let mut last = [Row { started_at: start() + DAY * 2, request_id: "last".into(), ..Row::default() }];
    for (index, row) in rows.iter_mut().enumerate() {
        row.request_id = index.to_string();
        PROJECT.pricer.price(row, None);
    }
    let tables = Tables::new(Arc::new(Memory::default()));
    for rows in rows.chunks_mut(length).chain([&mut last[..]]) {
        tables.commit(rows.iter().cloned().collect(), Purpose::Load, start()).unwrap();
    }
    tables
}

fn asked(tables: &Tables) -> Spend {
    let selection = Selection::default().within(TimeRange::between(start() + DAY, start() + DAY * 2));
    spend(tables, &PROJECT, &selection, start() + DAY * 9).unwrap()
}

fn compared(rows: &mut [Row]) -> Spend {
    asked(&stored(rows, usize::MAX))
}

prop_compose! {
    /// Within ten minutes of each day, so that many share a sum.
    fn crowded_call()(
        row in call(2),
        second in 3300_i64..3900,
        model in prop::option::weighted(0.7, select(vec!["acme.private-v1", "us.anthropic.claude-opus-5"])),
        stop_reason in select(vec!["end_turn", "end_turn", "max_tokens", "refusal"]),
        is_short in prop::bool::weighted(0.3),
        has_failed in prop::bool::weighted(0.2),
        is_eval in prop::bool::weighted(0.1),
        input in 0_u8..4,
    ) -> Row {
        let day = DAY * i32::from(row.started_at >= start() + DAY);
        Row {
            started_at: start() + day + SignedDuration::from_secs(second),
            model_id: model.map(String::from).or(row.model_id.clone()),
            input_tokens: row.input_tokens.map(|tokens| if is_short { 500 } else { tokens / 3 }),
            output_tokens: row.output_tokens.filter(|_| !is_short).or(Some(2)),
            stop_reason: Some(stop_reason.into()),
            verdict: has_failed.then_some(VerdictKind::Fail),
            traffic: if is_eval { Traffic::Eval } else { Traffic::Live },
            input_hash: Some(input.to_string()),
            ..row
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_rollup_of_several_files_gives_what_the_calls_of_one_do(
        mut rows in prop::collection::vec(crowded_call(), 0..600),
        length in 100_usize..300,
    ) {
        let (whole, tables) = (compared(&mut rows), stored(&mut rows, length));
        tables.refresh_all_hourly().unwrap();
        let summed = asked(&tables);
        let sorted = |spend: &Spend| spend.changes.iter().map(|change| format!("{change:?}")).collect::<std::collections::BTreeSet<_>>();
        prop_assert_eq!(sorted(&whole), sorted(&summed));
        let totals = |spend: &Spend| (spend.before_usd, spend.after_usd, spend.unpriced_calls, spend.savings.len());
        prop_assert_eq!(totals(&whole), totals(&summed));
        for saving in &whole.savings {
            let is_same = |other: &Saving| {
                (&other.spender, &other.reason) == (&saving.spender, &saving.reason)
                    && (other.usd - saving.usd).abs() <= Decimal::new(1, 6)
            };
            prop_assert!(summed.savings.iter().any(is_same), "{saving:?}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_changes_sum_to_the_difference(mut rows in prop::collection::vec(call(2), 0..40)) {
        let spend = compared(&mut rows);
        let sum = |is_after: bool| -> Decimal {
            rows.iter().filter(|row| (row.started_at >= spend.since) == is_after).filter_map(|row| row.cost_usd).sum()
        };
        prop_assert_eq!((spend.before_usd, spend.after_usd), (sum(false), sum(true)));
        prop_assert_eq!(spend.changes.iter().map(|change| change.usd).sum::<Decimal>(), sum(true) - sum(false));
        prop_assert!(spend.savings.iter().all(|saving| saving.usd <= spend.after_usd.round_dp(6)));
    }

    #[test]
    fn the_same_calls_on_another_model_are_only_a_change_of_model(mut before in prop::collection::vec(call(1), 1..20)) {
        let on = |model: &str, row: &Row| Row { model_id: Some(model.into()), service_tier: None, ..row.clone() };
        before.iter_mut().for_each(|row| *row = on("us.anthropic.claude-sonnet-4-6", row));
        let after = before.iter().map(|row| Row { started_at: row.started_at + DAY, ..on("us.anthropic.claude-opus-5-5", row) });
        let spend = compared(&mut after.chain(before.clone()).collect::<Vec<_>>());
        prop_assert!(spend.changes.iter().all(|change| change.cause == Cause::Model), "{:?}", spend.changes);
    }

    #[test]
    fn more_of_the_same_calls_is_only_more_calls(before in prop::collection::vec(call(1), 1..20), times in 1_usize..4) {
        let after = before.iter().map(|row| Row { started_at: row.started_at + DAY, ..row.clone() });
        let mut rows: Vec<Row> = after.cycle().take(before.len() * times).chain(before.clone()).collect();
        let spend = compared(&mut rows);
        prop_assert!(spend.changes.iter().all(|change| change.cause == Cause::Calls), "{:?}", spend.changes);
        prop_assert!(times > 1 || spend.changes.is_empty());
    }
}
