/// Colours that differ by less than this in every channel look the same.
const LEAST_CONTRAST: u8 = 10;

/// Whether ink cannot be told from the ground behind it. Each is red, green and blue, and any more is ignored.
pub fn looks_the_same(ink: &[u8], ground: &[u8]) -> bool {
    ink.iter().zip(ground).take(3).all(|(ink, ground)| ink.abs_diff(*ground) < LEAST_CONTRAST)
}
