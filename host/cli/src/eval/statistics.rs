//! How far a share that was measured on a few cases can be trusted.

/// The 95% Wilson interval of the share `right / all`.
pub(super) fn interval(right: usize, all: usize) -> [f64; 2] {
    const Z: f64 = 1.959_963_985;
    if all == 0 {
        return [0.0, 1.0];
    }
    let (right, all) = (right as f64, all as f64);
    let spread = Z * (right * (all - right) / all + Z * Z / 4.0).sqrt();
    [-spread, spread].map(|it| ((right + Z * Z / 2.0 + it) / (all + Z * Z)).clamp(0.0, 1.0))
}

/// The exact sign test, on both sides: how often a fair coin would split the changed cases this unevenly.
pub(super) fn chance(better: usize, worse: usize) -> f64 {
    // In logarithms, since 2 to the power of a few thousand is too large for a float.
    let all = (better + worse) as f64;
    let (mut term, mut tail) = (-all * std::f64::consts::LN_2, 0.0);
    for count in (0..=better.min(worse)).map(|it| it as f64) {
        tail += term.exp();
        term += ((all - count) / (count + 1.0)).ln();
    }
    (2.0 * tail).min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_figures_are_those_of_the_textbook_formulas() {
        let rounded = |value: f64| (value * 10_000.0).round() / 10_000.0;
        assert_eq!(
            [interval(8, 10), interval(0, 5), interval(30, 30)].map(|it| it.map(rounded)),
            [[0.4902, 0.9433], [0.0, 0.4345], [0.8865, 1.0]]
        );
        assert_eq!(
            [chance(0, 0), chance(3, 3), chance(5, 0), chance(1, 9)].map(rounded),
            [1.0, 1.0, 0.0625, 0.0215]
        );
        assert_eq!(rounded(chance(5_100, 4_900)), 0.0466);
    }
}
