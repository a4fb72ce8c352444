//! Stream memory operations: a queue's own waits for, and writes of, a word of memory.

/// An operation on an aligned word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WordOperation {
    pub address: u64,
    /// 4 or 8.
    pub bytes: u8,
    /// It fits the word.
    pub value: u64,
    pub action: WordAction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WordAction {
    Write,
    WaitUntil(Comparison),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// Cyclic: the word minus the value is not negative.
    AtLeast,
    Equal,
    /// A bit is set in both.
    And,
    /// A bit is clear in both.
    Nor,
}

impl Comparison {
    /// Whether a `word` of `bytes` bytes ends a wait for `value`.
    pub fn holds(self, word: u64, value: u64, bytes: u8) -> bool {
        let at_top = |bits: u64| bits << (64 - 8 * u32::from(bytes));
        match self {
            Self::AtLeast => at_top(word.wrapping_sub(value)).cast_signed() >= 0,
            Self::Equal => word == value,
            Self::And => word & value != 0,
            Self::Nor => at_top(!(word | value)) != 0,
        }
    }
}
