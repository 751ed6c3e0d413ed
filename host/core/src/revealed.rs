//! How many bits a run learns of untrusted text from one answer of the host.
//!
//! The prices of one question's answers are their lengths in a prefix code. So whoever wrote the text can bring about at most
//! `2^n` different series of answers whose prices add up to `n`, however the run chooses its questions.

/// The default limit for an agent whose model reads what it learns. That is one closed value at its largest.
pub const WITH_A_MODEL: u64 = 256;

/// The default limit where no model reads it.
pub const WITHOUT_A_MODEL: u64 = 65_536;

/// Whether something worked.
pub const SUCCESS_OR_FAILURE: f64 = 1.0;

/// The refusal of a call with a handle in it, to a run that can make handles. Its message says which rule the text
/// broke, and a refusal counts against no other limit. This allows for 256 messages.
pub const REFUSAL: f64 = 8.0;

/// One of `2^bits` values, or a failure.
pub fn value_or_failure(bits: f64) -> f64 {
    bits + (1.0 + (-bits).exp2()).log2()
}

/// The length of a list. A failure in its place costs [`SUCCESS_OR_FAILURE`].
pub fn length(count: usize) -> f64 {
    ((count as f64 + 2.0) * (count as f64 + 3.0)).log2()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Kraft's inequality: this sum is at most 1 for the answers of any prefix code.
    fn share(prices: impl Iterator<Item = f64>) -> f64 {
        prices.map(|price| (-price).exp2()).sum()
    }

    #[test]
    fn the_prices_of_all_answers_to_a_question_form_a_prefix_code() {
        let lengths = share((0..1_000_000).map(length).chain([SUCCESS_OR_FAILURE]));
        assert!(lengths > 0.999 && lengths <= 1.0, "{lengths}");
        for values in [1_usize, 2, 3, 1_000] {
            let price = value_or_failure((values as f64).log2());
            assert!((share((0..=values).map(|_| price)) - 1.0).abs() < 1e-9, "{values}");
        }
        assert_eq!(value_or_failure(256.0), 256.0);
    }
}
