//! Transposing in a form that compilers turn into vector instructions.

/// Swaps the rows and the columns of a matrix whose sides are powers of two.
#[inline(always)]
pub(super) fn transposed<T: Copy, const N: usize>(mut values: [T; N], rows: usize) -> [T; N] {
    // Each perfect shuffle moves one bit of a value's index from the row to the column.
    for _ in 0..rows.ilog2() {
        let old = values;
        let (first, second) = old.split_at(N / 2);
        for ((couple, &first), &second) in
            values.as_chunks_mut().0.iter_mut().zip(first).zip(second)
        {
            *couple = [first, second];
        }
    }
    values
}
