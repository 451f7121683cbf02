//! Exact percentiles, in memory that is bounded by the slowest call rather than by the number of calls.

const LEAST_COUNTED: usize = 8192;

#[derive(Clone, Debug, Default)]
pub struct Latencies {
    /// Calls by their milliseconds. It grows only when that takes about as much memory as listing them.
    counts: Vec<u32>,
    /// The milliseconds of the calls that are past the end of `counts`.
    listed: Vec<u32>,
}

impl Latencies {
    pub fn add(&mut self, ms: i64) {
        let ms = ms.clamp(0, u32::MAX.into()) as u32;
        match self.counts.get_mut(ms as usize) {
            Some(count) => *count += 1,
            None => self.listed.push(ms),
        }
        if self.listed.len() > self.counts.len().max(LEAST_COUNTED) {
            self.count_below(2 * self.listed.len());
        }
    }

    pub fn merge(&mut self, other: &Self) {
        if other.counts.len() > self.counts.len() {
            self.count_below(other.counts.len());
        }
        self.counts.iter_mut().zip(&other.counts).for_each(|(own, more)| *own += more);
        other.listed.iter().for_each(|ms| self.add((*ms).into()));
    }

    fn count_below(&mut self, end: usize) {
        self.counts.resize(end, 0);
        self.listed.retain(|ms| self.counts.get_mut(*ms as usize).map(|count| *count += 1).is_none());
        self.listed.shrink_to_fit();
    }

    /// The latency of the call at that place, counting from 1 and the quickest.
    pub fn at_rank(&self, rank: u64) -> Option<i64> {
        let mut quicker = rank.checked_sub(1)?;
        for (ms, calls) in (0..).zip(&self.counts) {
            let Some(left) = quicker.checked_sub((*calls).into()) else { return Some(ms) };
            quicker = left;
        }
        let place = usize::try_from(quicker).ok().filter(|place| *place < self.listed.len())?;
        Some((*self.listed.clone().select_nth_unstable(place).1).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_exact_across_counting_and_merging() {
        let mut all: Vec<i64> = (0..50_000).map(|index| index * 7919 % 3001 * (1 + index % 4 * 40)).collect();
        let mut merged = Latencies::default();
        for part in all.chunks(12_345) {
            let mut latencies = Latencies::default();
            part.iter().for_each(|&ms| latencies.add(ms));
            merged.merge(&latencies);
        }
        all.sort_unstable();
        for rank in (1..=all.len()).step_by(997) {
            assert_eq!(merged.at_rank(rank as u64), Some(all[rank - 1]));
        }
    }
}
