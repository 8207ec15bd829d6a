//! The buffer shuffle's generator, MT19937-64, in a form that can be saved at any point.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rand_mt::Mt64;
use serde::{Deserialize, Serialize};

const WORDS: usize = 312;

/// Draws come in blocks as long as the generator's state, because the state can be recovered from such a block.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "(String, usize)", try_from = "(String, usize)")]
pub struct Draws {
    block: Box<[u64; WORDS]>,
    used: usize,
    after_block: Box<Mt64>,
}

impl Draws {
    pub fn new(seed: u64) -> Draws {
        let mut draws = Draws { block: Box::new([0; WORDS]), used: 0, after_block: Box::new(Mt64::new(seed)) };
        draws.refill();
        draws
    }

    #[inline]
    pub fn next(&mut self) -> u64 {
        if self.used == WORDS {
            self.refill();
        }
        self.used += 1;
        self.block[self.used - 1]
    }

    pub fn after(mut self, count: u64) -> Draws {
        (0..count).for_each(|_| _ = self.next());
        self
    }

    fn refill(&mut self) {
        self.block.fill_with(|| self.after_block.next_u64());
        self.used = 0;
    }
}

impl From<Draws> for (String, usize) {
    fn from(draws: Draws) -> (String, usize) {
        (STANDARD.encode(draws.block.map(u64::to_le_bytes).as_flattened()), draws.used)
    }
}

impl TryFrom<(String, usize)> for Draws {
    type Error = &'static str;

    fn try_from((text, used): (String, usize)) -> Result<Draws, &'static str> {
        let bytes = STANDARD.decode(text).unwrap_or_default();
        let words: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        match <Box<[u64; WORDS]>>::try_from(words) {
            Ok(block) if used <= WORDS => Ok(Draws { after_block: Box::new(Mt64::from(*block)), block, used }),
            _ => Err("a shuffle's generator is not valid"),
        }
    }
}
