//! Best-fit-decreasing bin packing, in time that is linear in the items.

/// The end of a list of rows.
const NONE: u32 = u32::MAX;

/// Puts the longest items first, each into the fullest row that has room for it. Equal lengths go
/// in their order. Returns each item's row, and the number of rows, which no order can change.
///
/// Items of no length get row 0, and need none.
pub(super) fn best_fit(lens: &[u32], row_len: u32) -> (Vec<u32>, u32) {
    let (mut rooms, mut rows) = (Rooms::new(row_len), vec![0; lens.len()]);
    let longest_first = sorted_by_key(lens, row_len + 1, |len| row_len - len);
    for item in longest_first.0 {
        let len = lens[item as usize];
        if len > 0 {
            let (row, room) = rooms.take(len).unwrap_or_else(|| (rooms.add_row(), row_len));
            rooms.put(row, room - len);
            rows[item as usize] = row;
        }
    }
    (rows, rooms.next.len() as u32)
}

/// The indices of `items` in a stable order of keys below `keys`, and where each key's run ends.
pub(super) fn sorted_by_key(
    items: &[u32],
    keys: u32,
    key: impl Fn(u32) -> u32,
) -> (Vec<u32>, Vec<u32>) {
    let mut places = vec![0; keys as usize];
    items.iter().for_each(|&item| places[key(item) as usize] += 1);
    places.iter_mut().fold(0, |start, place| start + std::mem::replace(place, start));
    let mut sorted = vec![0; items.len()];
    for (index, &item) in items.iter().enumerate() {
        let place = &mut places[key(item) as usize];
        sorted[*place as usize] = index as u32;
        *place += 1;
    }
    (sorted, places)
}

/// The rows that are not full, by the room that they have left.
struct Rooms {
    /// For each room, the row that was last left with it.
    first: Vec<u32>,
    /// For each row, the one that was left with the same room before it.
    next: Vec<u32>,
    /// A bit for each room that some row has,
    held: Vec<u64>,
    /// and one for each word of those that is not zero.
    held_words: Vec<u64>,
}

impl Rooms {
    fn new(row_len: u32) -> Self {
        let words = row_len as usize / 64 + 1;
        Self {
            first: vec![NONE; row_len as usize],
            next: Vec::new(),
            held: vec![0; words],
            held_words: vec![0; words / 64 + 1],
        }
    }

    fn add_row(&mut self) -> u32 {
        self.next.push(NONE);
        self.next.len() as u32 - 1
    }

    fn put(&mut self, row: u32, room: u32) {
        let room = room as usize;
        self.next[row as usize] = std::mem::replace(&mut self.first[room], row);
        self.held[room / 64] |= 1 << (room % 64);
        self.held_words[room / 64 / 64] |= 1 << (room / 64 % 64);
    }

    /// The row with the least room that is at least `len`, and that room.
    fn take(&mut self, len: u32) -> Option<(u32, u32)> {
        let (len, word) = (len as usize, len as usize / 64);
        let room = first_bit(&self.held[..=word], len)
            .or_else(|| first_bit(&self.held, first_bit(&self.held_words, word + 1)? * 64))?;
        let row = self.first[room];
        self.first[room] = self.next[row as usize];
        if self.first[room] == NONE {
            self.held[room / 64] &= !(1 << (room % 64));
            if self.held[room / 64] == 0 {
                self.held_words[room / 64 / 64] &= !(1 << (room / 64 % 64));
            }
        }
        Some((row, room as u32))
    }
}

/// The first bit that is set, from `start` on.
fn first_bit(words: &[u64], start: usize) -> Option<usize> {
    let (mut word, mut bits) = (start / 64, words.get(start / 64)? >> (start % 64) << (start % 64));
    while bits == 0 {
        word += 1;
        bits = *words.get(word)?;
    }
    Some(word * 64 + bits.trailing_zeros() as usize)
}

#[cfg(test)]
mod tests {
    use infeed_augment::Key;

    use super::*;

    #[test]
    fn rows_are_as_full_as_a_plain_search_makes_them() {
        let mut rng = Key::new(0).rng();
        for row_len in [1, 2, 63, 64, 65, 1024, 4095, 4096, 20_000].repeat(10) {
            let longest = 1 + rng.below(row_len.into());
            let lens: Vec<_> = (0..rng.below(300)).map(|_| rng.below(longest + 1) as u32).collect();
            let (rows, count) = best_fit(&lens, row_len);
            let mut filled = vec![0; count as usize];
            lens.iter()
                .zip(rows)
                .filter(|it| *it.0 > 0)
                .for_each(|(len, row)| filled[row as usize] += len);

            let (mut expected, mut sorted) = (Vec::new(), lens.clone());
            sorted.sort_unstable();
            for &len in sorted.iter().rev().filter(|&&len| len > 0) {
                match expected.iter_mut().filter(|sum| **sum + len <= row_len).max() {
                    Some(sum) => *sum += len,
                    None => expected.push(len),
                }
            }
            filled.sort_unstable();
            expected.sort_unstable();
            assert_eq!(filled, expected);
        }
    }
}
