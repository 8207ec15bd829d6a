//! MT19937, whose state is either a real generator's or a function of a key.

pub const WORDS: usize = 624;
/// How many words of a keyed state are worked out at a time. It divides [`WORDS`].
const BATCH: usize = 48;

#[derive(Clone)]
pub struct Twister {
    words: [u32; WORDS],
    /// The next word to give out.
    position: usize,
    /// How many words are valid. The rest follow from `key`.
    filled: usize,
    key: [u64; 2],
    /// What each pair of words gives as a float. They are valid from `position` to the word `floats_end`.
    floats: [f64; WORDS / 2],
    floats_end: usize,
    /// The second of the last pair of normal draws, if it has not been used.
    pub gauss: Option<f64>,
}

impl Default for Twister {
    fn default() -> Twister {
        Twister {
            words: [0; WORDS],
            position: 0,
            filled: 0,
            key: [0; 2],
            floats: [0.0; WORDS / 2],
            floats_end: 0,
            gauss: None,
        }
    }
}

/// The finaliser of SplitMix64, a bijection in which each bit in affects every bit out.
#[inline]
fn mix(x: u64) -> u64 {
    let x = (x ^ x >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ x >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ x >> 31
}

#[inline(always)]
fn temper(mut word: u32) -> u32 {
    word ^= word >> 11;
    word ^= word << 7 & 0x9D2C_5680;
    word ^= word << 15 & 0xEFC6_0000;
    word ^ word >> 18
}

#[inline(always)]
fn float_of(high: u32, low: u32) -> f64 {
    (i64::from(high >> 5) << 26 | i64::from(low >> 6)) as f64 / (1u64 << 53) as f64
}

/// Runs `work` compiled for 64-bit vector multiplies and conversions, if the processor has them.
#[inline(always)]
fn in_vectors(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512dq") {
        #[target_feature(enable = "avx512dq")]
        fn widely(work: impl FnOnce()) {
            work();
        }
        // SAFETY: the processor has the instructions.
        return unsafe { widely(work) };
    }
    work();
}

impl Twister {
    /// Starts the stream of `key`. It costs nothing until a draw needs a word.
    #[inline]
    pub fn rekey(&mut self, key: [u64; 2]) {
        (self.key, self.position, self.filled, self.floats_end, self.gauss) = (key, 0, 0, 0, None);
    }

    /// Takes on a real generator's state.
    pub fn set_state(&mut self, words: &[u32; WORDS], position: usize) {
        (self.words, self.position, self.filled, self.floats_end) = (*words, position.min(WORDS), WORDS, 0);
    }

    /// The words and the position that make a real generator go on from here.
    pub fn state(&mut self) -> (&[u32; WORDS], usize) {
        while self.filled < WORDS {
            self.fill();
        }
        (&self.words, self.position)
    }

    #[inline]
    fn make_word_ready(&mut self) {
        if self.position >= self.filled {
            if self.filled < WORDS { self.fill() } else { self.twist() }
        }
    }

    #[inline]
    pub fn word(&mut self) -> u32 {
        self.make_word_ready();
        self.position += 1;
        temper(self.words[self.position - 1])
    }

    /// A float in `[0, 1)` with 53 random bits, which both libraries build alike.
    ///
    /// A branch often waits on it, so the floats of a batch of words are worked out ahead, in vectors.
    #[inline]
    pub(crate) fn uniform(&mut self) -> f64 {
        match self.floats.get(self.position / 2) {
            Some(&float) if self.position < self.floats_end && self.position.is_multiple_of(2) => {
                self.position += 2;
                float
            }
            _ => self.uniform_slowly(),
        }
    }

    #[inline(never)]
    fn uniform_slowly(&mut self) -> f64 {
        if !self.position.is_multiple_of(2) {
            return float_of(self.word(), self.word());
        }
        self.make_word_ready();
        let start = self.position / BATCH * BATCH;
        let (words, floats) =
            (self.words[start..][..BATCH].as_chunks::<2>().0, &mut self.floats[start / 2..][..BATCH / 2]);
        in_vectors(
            #[inline(always)]
            || {
                floats
                    .iter_mut()
                    .zip(words)
                    .for_each(|(float, &[high, low])| *float = float_of(temper(high), temper(low)))
            },
        );
        (self.floats_end, self.position) = (start + BATCH, self.position + 2);
        self.floats[self.position / 2 - 1]
    }

    /// Each pair of words is a hash of the key and the pair's number.
    #[inline(never)]
    fn fill(&mut self) {
        let (first, [low, high]) = (self.filled / 2 + 1, self.key);
        let pairs = self.words[self.filled..][..BATCH].as_chunks_mut::<2>().0;
        in_vectors(
            #[inline(always)]
            || {
                let mut hashes = [0; BATCH / 2];
                for (pair, hash) in hashes.iter_mut().enumerate() {
                    *hash =
                        mix(mix(low.wrapping_add(((first + pair) as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15))) ^ high);
                }
                pairs.iter_mut().zip(hashes).for_each(|(words, hash)| *words = [hash as u32, (hash >> 32) as u32]);
            },
        );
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
        (self.position, self.floats_end) = (0, 0);
    }
}
