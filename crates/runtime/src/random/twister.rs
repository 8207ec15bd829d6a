//! MT19937, whose state is either a real generator's or a function of a key.

pub const WORDS: usize = 624;
/// How many words of a keyed state are worked out at a time. It divides [`WORDS`].
const BATCH: usize = 16;

#[derive(Clone)]
pub struct Twister {
    words: [u32; WORDS],
    /// The next word to give out.
    position: usize,
    /// How many words are valid. The rest follow from `key`.
    filled: usize,
    key: [u64; 2],
    /// The second of the last pair of normal draws, if it has not been used.
    pub gauss: Option<f64>,
}

impl Default for Twister {
    fn default() -> Twister {
        Twister { words: [0; WORDS], position: 0, filled: 0, key: [0; 2], gauss: None }
    }
}

/// The finaliser of SplitMix64, a bijection in which each bit in affects every bit out.
#[inline]
fn mix(x: u64) -> u64 {
    let x = (x ^ x >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ x >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ x >> 31
}

impl Twister {
    /// Starts the stream of `key`. It costs nothing until a draw needs a word.
    #[inline]
    pub fn rekey(&mut self, key: [u64; 2]) {
        (self.key, self.position, self.filled, self.gauss) = (key, 0, 0, None);
    }

    /// Takes on a real generator's state.
    pub fn set_state(&mut self, words: &[u32; WORDS], position: usize) {
        (self.words, self.position, self.filled) = (*words, position.min(WORDS), WORDS);
    }

    /// The words and the position that make a real generator go on from here.
    pub fn state(&mut self) -> (&[u32; WORDS], usize) {
        while self.filled < WORDS {
            self.fill();
        }
        (&self.words, self.position)
    }

    #[inline]
    pub fn word(&mut self) -> u32 {
        if self.position >= self.filled {
            if self.filled < WORDS { self.fill() } else { self.twist() }
        }
        let mut word = self.words[self.position];
        self.position += 1;
        word ^= word >> 11;
        word ^= word << 7 & 0x9D2C_5680;
        word ^= word << 15 & 0xEFC6_0000;
        word ^ word >> 18
    }

    /// Each pair of words is a hash of the key and the pair's number.
    #[inline(never)]
    fn fill(&mut self) {
        let (first, [low, high]) = (self.filled / 2 + 1, self.key);
        for (pair, words) in (first as u64..).zip(self.words[self.filled..][..BATCH].as_chunks_mut::<2>().0) {
            let hash = mix(mix(low.wrapping_add(pair.wrapping_mul(0x9E37_79B9_7F4A_7C15))) ^ high);
            *words = [hash as u32, (hash >> 32) as u32];
        }
        self.filled += BATCH;
    }

    #[inline(never)]
    fn twist(&mut self) {
        const LAG: usize = 397;
        let words = &mut self.words;
        let next = |upper: u32, lower: u32, far: u32| {
            let joined = upper & 0x8000_0000 | lower & 0x7FFF_FFFF;
            far ^ joined >> 1 ^ (joined & 1).wrapping_neg() & 0x9908_B0DF
        };
        (0..WORDS - LAG).for_each(|i| words[i] = next(words[i], words[i + 1], words[i + LAG]));
        (WORDS - LAG..WORDS - 1).for_each(|i| words[i] = next(words[i], words[i + 1], words[i + LAG - WORDS]));
        words[WORDS - 1] = next(words[WORDS - 1], words[0], words[LAG - 1]);
        self.position = 0;
    }
}
