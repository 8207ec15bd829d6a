//! Positions to fetch from an indexed dataset. Each is a function of its own position, so a restore replays nothing.

use std::sync::Arc;

use super::range::Numbers;
use super::{Iterable, Selection, SourceColumns};
use crate::error::ensure;
use crate::exec::{Context, Indexed, Lazy};
use crate::plan::{Facts, Length, Shared, Stage, Steps, Tally, choices, stage};
use crate::random::{Key, Permutation};
use crate::{Dataset, Error, Result, Sharding};

#[derive(Clone)]
pub enum Sampler {
    Sequential {
        start: u64,
        count: Option<u64>,
    },
    /// `count` defaults to the number of rows.
    Random {
        replacement: bool,
        count: Option<u64>,
    },
    Subset {
        indexes: Vec<u64>,
        shuffle: bool,
        count: Option<u64>,
    },
    /// `count` defaults to the number of weights.
    Weighted {
        weights: Vec<f64>,
        replacement: bool,
        count: Option<u64>,
    },
    Distributed {
        sharding: Sharding,
        shuffle: bool,
        count: Option<u64>,
    },
    /// Started again in each pass. It yields one integer for each row.
    Custom(Shared<dyn Iterable>),
}

impl Sampler {
    pub fn weighted(weights: Vec<f64>, replacement: bool, count: Option<u64>) -> Result<Sampler> {
        check_weights(&weights).map(|()| Sampler::Weighted { weights, replacement, count })
    }
}

fn check_weights(weights: &[f64]) -> Result<()> {
    let valid = weights.iter().all(|weight| *weight >= 0.0) && weights.iter().sum::<f64>().is_normal();
    ensure!(valid, "weights must be finite and not negative, and one must be positive");
    Ok(())
}

choices! {
    pub(crate) enum Draw { InOrder = "in_order", Permuted = "permuted", WithReplacement = "with_replacement" }
}

stage! {
    /// Its input is the indexed dataset, of which it only needs the length.
    SAMPLE: struct Sample(exactly 1) {
        draw: Draw,
        /// Only with replacement. Any other limit is a `Take`.
        count: Option<u64>,
        indexes: Option<Shared<[u64]>>,
        weights: Option<Shared<[f64]>>,
        /// Whether a source added this as its default order.
        of_source: bool,
    }
}

impl Dataset {
    /// This indexed dataset's rows, in the order that `sampler` gives.
    pub(crate) fn sampled(&self, sampler: Sampler) -> Result<Dataset> {
        let plain = |draw| Sample::whole(draw, false);
        let random = |replacement, count| match replacement {
            true => Sample { count, ..plain(Draw::WithReplacement) },
            false => plain(Draw::Permuted),
        };
        let maybe_permuted = |shuffle| plain(if shuffle { Draw::Permuted } else { Draw::InOrder });
        let (positions, count) = match sampler {
            Sampler::Sequential { start: 0, count } => (self.then(plain(Draw::InOrder))?, count),
            Sampler::Sequential { start, count } => (self.then(plain(Draw::InOrder))?.skip(start)?, count),
            Sampler::Random { replacement, count } => (self.then(random(replacement, count))?, count),
            Sampler::Subset { indexes, shuffle, count } => {
                let indexes = Some(Shared::new("indexes", indexes.into()));
                (self.then(Sample { indexes, ..maybe_permuted(shuffle) })?, count)
            }
            Sampler::Weighted { weights, replacement, count } => {
                check_weights(&weights)?;
                let weights = Some(Shared::new("weights", weights.into()));
                (self.then(Sample { weights, ..random(replacement, count) })?, count)
            }
            Sampler::Distributed { sharding, shuffle, count } => {
                (self.then(maybe_permuted(shuffle))?.shard(sharding)?, count)
            }
            Sampler::Custom(indexes) => {
                let columns = SourceColumns { names: Some(["position".to_owned()].into()), types: None };
                (Dataset::generator(indexes, columns, &Selection::default())?, None)
            }
        };
        if let (Some(sample), Some(rows)) = (positions.stage_as::<Sample>(), self.length().tally()) {
            sample.check(rows.own).map_err(Error::Value)?;
        }
        self.fetch_at(if count.is_some() { positions.take(count)? } else { positions })
    }
}

impl Sample {
    pub fn whole(draw: Draw, of_source: bool) -> Sample {
        Sample { draw, count: None, indexes: None, weights: None, of_source }
    }

    /// Whether it yields each position once.
    pub fn covers_once(&self) -> bool {
        self.draw != Draw::WithReplacement && self.indexes.is_none() && self.weights.is_none()
    }

    fn check(&self, rows: u64) -> Result<(), String> {
        if let Some(index) = self.indexes.iter().flat_map(|indexes| indexes.iter()).find(|index| **index >= rows) {
            return Err(format!("the sampler has the index {index}, but the dataset has {rows} rows"));
        }
        match self.weights.as_ref().map(|weights| weights.len()) {
            Some(weights) if weights as u64 > rows => {
                Err(format!("the sampler has {weights} weights, but the dataset has {rows} rows"))
            }
            _ => Ok(()),
        }
    }

    fn count(&self, rows: u64) -> u64 {
        match (&self.indexes, &self.weights, self.draw) {
            (Some(indexes), ..) => indexes.len() as u64,
            (_, Some(weights), Draw::WithReplacement) => self.count.unwrap_or(weights.len() as u64),
            (_, Some(weights), _) => weights.iter().filter(|weight| **weight > 0.0).count() as u64,
            (.., Draw::WithReplacement) if rows > 0 => self.count.unwrap_or(rows),
            _ => rows,
        }
    }

    fn numbers(&self, cx: &Context, node: &Dataset) -> Result<Numbers<Pick>> {
        let rows = cx.index(node.input())?.rows();
        self.check(rows).map_err(Error::data)?;
        let (count, key) = (self.count(rows), cx.order.with(node.input().facts().permutations));
        let pick: Pick = match (self.draw, &self.weights) {
            (Draw::InOrder, _) => Box::new(|position| position),
            (Draw::Permuted, None) => {
                let permutation = Permutation::new(count, key);
                Box::new(move |position| permutation.get(position))
            }
            (Draw::Permuted, Some(weights)) => weighted_order(weights, key),
            (Draw::WithReplacement, None) => Box::new(move |position| key.with(position).below(rows)),
            (Draw::WithReplacement, Some(weights)) => weighted_draws(weights, key),
        };
        let pick = match self.indexes.clone() {
            Some(indexes) => Box::new(move |position| indexes[pick(position) as usize]),
            None => pick,
        };
        Ok(Numbers::new("position", count, pick))
    }
}

type Pick = Box<dyn Fn(u64) -> u64 + Send + Sync>;

fn weighted_draws(weights: &[f64], key: Key) -> Pick {
    let mut total = 0.0;
    let mut ends = weights.to_vec();
    ends.iter_mut().for_each(|end| (*end, total) = (total + *end, total + *end));
    Box::new(move |position| {
        let point = key.with(position).fraction() * total;
        ends.partition_point(|end| *end < point) as u64
    })
}

/// Rows arrive in the order of exponential waiting times, with their weights as the rates.
fn weighted_order(weights: &[f64], key: Key) -> Pick {
    let positive = weights.iter().zip(0..).filter(|(weight, _)| **weight > 0.0);
    let mut arrivals: Vec<(f64, u64)> =
        positive.map(|(weight, row)| (-key.with(row).fraction().ln() / weight, row)).collect();
    arrivals.sort_by(|a, b| a.0.total_cmp(&b.0));
    Box::new(move |position| arrivals[position as usize].1)
}

impl Stage for Sample {
    fn derive(&self, facts: &mut Facts, _: &[Dataset]) {
        let random = self.draw != Draw::InOrder;
        let Facts { permutations, sharded, steps, numbering, .. } = *facts;
        let steps = if self.covers_once() { steps } else { Steps::Unsharded };
        let (columns, permutations) = (Some(["position".to_owned()].into()), permutations + u64::from(random));
        *facts = Facts {
            columns,
            varies: random,
            shuffled: random,
            permutations,
            sharded,
            steps,
            numbering,
            ..Facts::default()
        };
    }

    fn length(&self, lengths: &[Length], _: &[Dataset]) -> Length {
        lengths[0].map(|rows: Tally| rows.map(|rows| self.count(rows)))
    }

    fn open(&self, cx: &Context, node: &Dataset) -> Result<Lazy> {
        cx.flow(node, self.numbers(cx, node)?)
    }

    fn index(&self, cx: &Context, node: &Dataset) -> Result<Arc<dyn Indexed>> {
        Ok(Arc::new(self.numbers(cx, node)?))
    }

    fn fingerprint(&self) -> Option<String> {
        let indexes = self.indexes.iter().map(|indexes| bytemuck::cast_slice::<_, u8>(indexes));
        let bytes = indexes.chain(self.weights.iter().map(|weights| bytemuck::cast_slice(weights))).next()?;
        Some(format!("checksum {:016x}", Key(0).with_bytes(bytes).0))
    }
}
