//! Packing as a plain loop, which lays out whole epochs with no columns and no windows kept open.
//!
//! The key derivations are written out again on purpose, as in `reference`.

use infeed_augment::{Key, Rng};

use crate::reference::interleaved;
use crate::support::Contents;

/// What a record holds.
#[derive(Clone, Debug)]
pub enum Document {
    /// Tokens, and a flag for each.
    Good(Vec<i32>),
    /// Its tokens can be counted, but it has too few flags.
    BadFlags(usize),
    /// It has no list of tokens.
    Unreadable,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Long {
    Refuse,
    Truncate,
    Split,
    Join,
}

#[derive(Clone, Debug)]
pub struct Run {
    pub seed: u64,
    pub batch_size: usize,
    pub row_len: usize,
    pub epochs: u64,
    /// The neighbours that stay together, if it is shuffled.
    pub block: Option<usize>,
    pub pad: bool,
    pub long: Long,
    /// Each part's records, and how many draws it has in an epoch.
    pub parts: Vec<(Vec<usize>, usize)>,
}

pub const PAD: i32 = 7;

/// A record, and the start and length of some of its tokens.
type Segment = (usize, usize, usize);

pub fn flag(token: i32) -> u8 {
    (token % 3 == 0).into()
}

pub fn batches(documents: &[Document], run: &Run) -> Vec<Contents> {
    let packed_len = |document: &Document| {
        let len = match document {
            Document::Good(tokens) => tokens.len(),
            Document::BadFlags(len) => *len,
            Document::Unreadable => 0,
        };
        match run.long {
            Long::Refuse if len > run.row_len => 0,
            Long::Truncate => len.min(run.row_len),
            _ => len,
        }
    };
    let lens: Vec<_> = documents.iter().map(packed_len).collect();
    let root = run.block.map(|_| Key::new(run.seed).named("pack"));
    let round = |part: usize, round| {
        one_round(&run.parts[part].0, &lens, run, root.map(|key| key.with(part as u64)), round)
    };
    let quota = |(part, (ids, draws)): (usize, &(Vec<usize>, usize))| {
        ((*draws as f64 / ids.len() as f64 * round(part, 0).len() as f64).round() as u64).max(1)
    };
    let quotas: Vec<_> = run.parts.iter().enumerate().map(quota).collect();
    let stream = |(part, quota): (usize, &u64)| {
        (0..).flat_map(|number| round(part, number)).take((quota * run.epochs) as usize).collect()
    };
    let streams: Vec<Vec<_>> = quotas.iter().enumerate().map(stream).collect();

    let mut batches = Vec::new();
    for epoch in 0..run.epochs {
        let rows = interleaved(&quotas, root.map(|key| key.named("parts").with(epoch)));
        for rows in rows.chunks(run.batch_size).filter(|it| run.pad || it.len() == run.batch_size) {
            let mut batch = Contents::default();
            for slot in 0..run.batch_size {
                let row = |&(part, turn): &(usize, u64)| {
                    &streams[part][(epoch * quotas[part] + turn) as usize][..]
                };
                fill(&mut batch, rows.get(slot).map_or(&[], row), (documents, &lens), run.row_len);
            }
            batches.push(batch);
        }
    }
    batches
}

fn one_round(
    ids: &[usize],
    lens: &[usize],
    run: &Run,
    key: Option<Key>,
    round: u64,
) -> Vec<Vec<Segment>> {
    let (tokens, block) = (ids.iter().map(|&id| lens[id]).sum::<usize>(), run.block.unwrap_or(1));
    let count = (tokens / (2048.max(16 * run.batch_size) * run.row_len)).min(ids.len() / 1024);
    let count = count.clamp(1, ids.len().div_ceil(block));
    let Some(key) = key else {
        let window =
            |number: usize| &ids[number * ids.len() / count..(number + 1) * ids.len() / count];
        return (0..count).flat_map(|number| pack(window(number), lens, run, None)).collect();
    };
    let (mut windows, mut rng) = (vec![Vec::new(); count], key.named("members").rng());
    for stretch in ids.chunks(count * block) {
        let turn = rng.below(count as u64) as usize;
        for (place, block) in stretch.chunks(block).enumerate() {
            windows[(place + count - turn) % count].extend(block);
        }
    }
    let order = shuffled((0..count).collect(), &mut key.named("windows").with(round).rng());
    let rows = order.into_iter().flat_map(|number| {
        let mut rng = key.with(round).with(number as u64).rng();
        pack(&shuffled(windows[number].clone(), &mut rng), lens, run, Some(rng))
    });
    rows.collect()
}

fn pack(ids: &[usize], lens: &[usize], run: &Run, rng: Option<Rng>) -> Vec<Vec<Segment>> {
    let (mut segments, mut rows, mut tokens) = (Vec::<Segment>::new(), Vec::new(), 0);
    for &id in ids {
        let mut start = 0;
        while start < lens[id] || start == 0 {
            let used = if run.long == Long::Join { tokens % run.row_len } else { 0 };
            let len = (lens[id] - start).min(run.row_len - used);
            segments.push((id, start, len));
            rows.push(tokens / run.row_len);
            (start, tokens) = (start + len.max(1), tokens + len);
        }
    }
    let mut count = tokens.div_ceil(run.row_len);
    if run.long != Long::Join {
        let mut longest_first: Vec<_> =
            (0..segments.len()).filter(|&it| segments[it].2 > 0).collect();
        longest_first.sort_by_key(|&it| std::cmp::Reverse(segments[it].2));
        // Each row's tokens, and when it last got some.
        let mut filled = Vec::new();
        for (time, index) in longest_first.into_iter().enumerate() {
            let len = segments[index].2;
            filled.push((0, 0));
            let fitting = (0..filled.len()).filter(|&row| filled[row].0 + len <= run.row_len);
            let row = fitting.max_by_key(|&row| filled[row]).unwrap();
            (filled[row], rows[index]) = ((filled[row].0 + len, time), row);
            filled.pop_if(|last| last.0 == 0);
        }
        count = filled.len();
    }
    let count = count.max(1);
    for (turn, index) in (0..segments.len()).filter(|&it| segments[it].2 == 0).enumerate() {
        rows[index] = turn % count;
    }
    let turns = match rng {
        _ if run.long == Long::Join => (0..count).collect(),
        Some(mut rng) => shuffled((0..count).collect(), &mut rng),
        None => (0..count).map(|row| rows.iter().position(|&it| it == row).unwrap()).collect(),
    };
    let mut by_turn = std::collections::BTreeMap::<_, Vec<_>>::new();
    rows.iter()
        .zip(segments)
        .for_each(|(&row, it)| by_turn.entry(turns[row]).or_default().push(it));
    by_turn.into_values().collect()
}

fn shuffled(mut items: Vec<usize>, rng: &mut Rng) -> Vec<usize> {
    for last in (1..items.len()).rev() {
        items.swap(last, rng.below(last as u64 + 1) as usize);
    }
    items
}

/// Appends a row, one token at a time.
fn fill(
    batch: &mut Contents,
    row: &[Segment],
    (documents, lens): (&[Document], &[usize]),
    row_len: usize,
) {
    let good =
        row.iter().filter(|it| it.2 > 0).filter_map(|&(id, start, len)| match &documents[id] {
            Document::Good(tokens) => Some((id, &tokens[start..lens[id]], len)),
            _ => None,
        });
    let good: Vec<_> = good.collect();
    let mut cells = Vec::new();
    for (segment, &(id, rest, len)) in (1..).zip(&good) {
        for position in 0..len {
            let (token, target) = (rest[position], rest.get(position + 1).map_or(-1, |&it| it));
            cells.push(([token, segment, position as i32, target], flag(token), id as i64));
        }
    }
    cells.resize(row_len, ([if good.is_empty() { 0 } else { PAD }, 0, 0, -1], 0, -1));
    for (numbers, flag, id) in cells {
        let mut append =
            |name: &str, bytes: &[u8]| batch.tensors.entry(name.into()).or_default().extend(bytes);
        for (name, number) in
            ["tokens", "segments", "positions", "targets"].into_iter().zip(numbers)
        {
            append(name, &number.to_ne_bytes());
        }
        append("flags", &[flag]);
        append("record", &id.to_ne_bytes());
    }
    batch.ids.push(
        good.first().map(|it| it.0).or(row.first().map(|it| it.0)).map_or(-1, |id| id as i64),
    );
    batch.valid.push(!good.is_empty());
}
