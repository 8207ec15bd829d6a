//! The global generators of `numpy.random` and `random`, draw for draw.

mod twister;

use penstock_graph::Graph;

use crate::Def;
pub use twister::{Twister, WORDS};

/// One of the two global generators.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generator {
    NumPy,
    Python,
}

/// Which generators a function draws from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Draws {
    pub numpy: bool,
    pub python: bool,
}

impl Draws {
    pub fn of(graph: &Graph) -> Draws {
        let uses =
            |generator| graph.nodes().any(|node| Def::of(node.op()).is_some_and(|def| def.draws == Some(generator)));
        Draws { numpy: uses(Generator::NumPy), python: uses(Generator::Python) }
    }

    pub fn any(self) -> bool {
        self.numpy || self.python
    }
}

#[derive(Default)]
pub struct Generators {
    pub numpy: Twister,
    pub python: Twister,
}

impl Twister {
    /// NumPy's normal draw, by the polar method. Each pair of uniforms gives two.
    pub(crate) fn polar_normal(&mut self) -> f64 {
        self.gauss.take().unwrap_or_else(|| {
            loop {
                let (x, y) = (2.0 * self.uniform() - 1.0, 2.0 * self.uniform() - 1.0);
                let square = x * x + y * y;
                if square < 1.0 && square != 0.0 {
                    let factor = (-2.0 * square.ln() / square).sqrt();
                    self.gauss = Some(factor * x);
                    break factor * y;
                }
            }
        })
    }

    /// `random.gauss`, by the Box-Muller transform. Each pair of uniforms gives two.
    pub(crate) fn circular_normal(&mut self) -> f64 {
        self.gauss.take().unwrap_or_else(|| {
            let angle = self.uniform() * std::f64::consts::TAU;
            let radius = (-2.0 * (1.0 - self.uniform()).ln()).sqrt();
            self.gauss = Some(angle.sin() * radius);
            angle.cos() * radius
        })
    }

    /// `random.normalvariate`, by the ratio of uniforms.
    pub(crate) fn ratio_normal(&mut self) -> f64 {
        let bound = 4.0 * (-0.5f64).exp() / 2f64.sqrt();
        loop {
            let (u, v) = (self.uniform(), 1.0 - self.uniform());
            let z = bound * (u - 0.5) / v;
            if z * z / 4.0 <= -v.ln() {
                return z;
            }
        }
    }

    /// NumPy's draw from `0..=most`, which masks and rejects. `pool` carries the unused part of a word between the
    /// draws of one call, for elements of fewer than 32 `bits`.
    #[inline]
    pub(crate) fn masked(&mut self, most: u64, bits: u32, pool: &mut (u32, u32)) -> u64 {
        if most == 0 {
            return 0;
        }
        let mask = u64::MAX >> most.leading_zeros();
        loop {
            let candidate = mask
                & match bits {
                    _ if most > u32::MAX.into() => u64::from(self.word()) << 32 | u64::from(self.word()),
                    32.. => self.word().into(),
                    _ => {
                        *pool = if pool.1 == 0 { (self.word(), 32 / bits - 1) } else { (pool.0 >> bits, pool.1 - 1) };
                        pool.0.into()
                    }
                };
            if candidate <= most {
                return candidate;
            }
        }
    }

    /// `random.getrandbits`, for up to 64.
    #[inline]
    pub(crate) fn bits(&mut self, count: u32) -> u64 {
        match count {
            0 => 0,
            1..=32 => (self.word() >> (32 - count)).into(),
            _ => u64::from(self.word()) | u64::from(self.word() >> (64 - count)) << 32,
        }
    }

    /// Python's draw from `0..limit`, which must not be empty.
    #[inline]
    pub(crate) fn below(&mut self, limit: u64) -> u64 {
        loop {
            let candidate = self.bits(u64::BITS - limit.leading_zeros());
            if candidate < limit {
                return candidate;
            }
        }
    }
}
