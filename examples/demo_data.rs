//! Writes a small set of photo-like JPEGs that a classifier can learn, as TFRecord shards.
//!
//!     cargo run --release --example demo_data -- target/demo
//!
//! Each picture is a meadow under a sky, strewn with flowers. The label is their species, which
//! sets their colour and their number of petals. Light, grain and sizes vary as in photographs.

use std::error::Error;
use std::f32::consts::TAU;
use std::path::Path;
use std::{env, fs, thread};

use image::codecs::jpeg::JpegEncoder;
use image::{Rgb, Rgb32FImage, RgbImage};
use infeed::{ExampleBuilder, RecordWriter};

const SHARDS: u64 = 4;
const RECORDS_PER_SHARD: u64 = 128;
const SIZES: [(u32, u32); 4] = [(500, 375), (500, 333), (375, 500), (480, 360)];
/// Each species' colour.
const SPECIES: [[f32; 3]; 8] = [
    [220.0, 35.0, 40.0],
    [245.0, 140.0, 25.0],
    [245.0, 225.0, 60.0],
    [240.0, 240.0, 235.0],
    [245.0, 150.0, 190.0],
    [135.0, 55.0, 180.0],
    [50.0, 80.0, 220.0],
    [90.0, 20.0, 35.0],
];

type Failure = Box<dyn Error + Send + Sync>;

fn main() -> Result<(), Failure> {
    let folder = env::args_os().nth(1).ok_or("give the folder to write the shards to")?;
    let folder = Path::new(&folder);
    fs::create_dir_all(folder)?;
    thread::scope(|scope| {
        let start = |shard| scope.spawn(move || write_shard(folder, shard));
        let writers: Vec<_> = (0..SHARDS).map(start).collect();
        writers.into_iter().try_for_each(|writer| writer.join().expect("drawing cannot fail"))
    })?;
    println!("wrote {} pictures to {}", SHARDS * RECORDS_PER_SHARD, folder.display());
    Ok(())
}

fn write_shard(folder: &Path, shard: u64) -> Result<(), Failure> {
    let mut writer = RecordWriter::create(folder.join(format!("demo-{shard:02}.tfrec")))?;
    for id in shard * RECORDS_PER_SHARD..(shard + 1) * RECORDS_PER_SHARD {
        let species = id as usize % SPECIES.len();
        let mut jpeg = Vec::new();
        picture(species, &mut Dice::new(id))
            .write_with_encoder(JpegEncoder::new_with_quality(&mut jpeg, 88))?;
        let example = ExampleBuilder::new().bytes("image", [jpeg]).ints("label", [species as i64]);
        writer.write(&example.encode())?;
    }
    Ok(writer.finish().map(drop)?)
}

fn picture(species: usize, dice: &mut Dice) -> RgbImage {
    let (width, height) = SIZES[dice.between(0.0, SIZES.len() as f32) as usize];
    let horizon = dice.between(0.05, 0.3) * height as f32;
    let grass = [dice.between(40.0, 110.0), dice.between(100.0, 150.0), dice.between(30.0, 70.0)];
    let blades: Vec<f32> = (0..width + height).map(|_| dice.between(0.75, 1.2)).collect();
    let mut canvas = Rgb32FImage::from_fn(width, height, |x, y| match y as f32 / horizon {
        down @ ..1.0 => Rgb([110.0 + 80.0 * down, 160.0 + 55.0 * down, 235.0]),
        _ => Rgb(grass.map(|value| value * blades[(x + y / 3) as usize / 2])),
    });
    for _ in 0..dice.between(30.0, 60.0) as usize {
        let centre = [dice.between(0.0, width as f32), dice.between(horizon, height as f32)];
        let flower = Flower {
            centre,
            radius: dice.between(12.0, 24.0) * (0.7 + centre[1] / height as f32),
            petals: 4.0 + species as f32,
            turn: dice.between(0.0, TAU),
            colour: SPECIES[species].map(|value| value + dice.between(-25.0, 25.0)),
        };
        flower.draw(&mut canvas);
    }
    let (light, grain) = (dice.between(0.7, 1.1), dice.between(4.0, 14.0));
    RgbImage::from_fn(width, height, |x, y| {
        let noise = dice.between(-grain, grain);
        Rgb(canvas.get_pixel(x, y).0.map(|value| (value * light + noise) as u8))
    })
}

struct Flower {
    centre: [f32; 2],
    radius: f32,
    petals: f32,
    turn: f32,
    colour: [f32; 3],
}

impl Flower {
    fn draw(self, canvas: &mut Rgb32FImage) {
        let Self { centre, radius, petals, turn, colour } = self;
        let span = |at: f32, side: u32| (at - radius) as u32..((at + radius) as u32).min(side);
        for y in span(centre[1], canvas.height()) {
            for x in span(centre[0], canvas.width()) {
                let (across, down) = (x as f32 - centre[0], y as f32 - centre[1]);
                let distance = across.hypot(down) / radius;
                let edge = 0.75 + 0.25 * (down.atan2(across) * petals + turn).cos();
                if distance < 0.2 {
                    canvas.put_pixel(x, y, Rgb([200.0, 160.0, 40.0]));
                } else if distance < edge {
                    let shade = 0.7 + 0.3 * distance / edge;
                    canvas.put_pixel(x, y, Rgb(colour.map(|value| value * shade)));
                }
            }
        }
    }
}

/// A small seeded generator (xorshift), so that every run writes the same files.
struct Dice(u64);

impl Dice {
    fn new(seed: u64) -> Self {
        Self((seed + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    fn between(&mut self, low: f32, high: f32) -> f32 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        low + (high - low) * ((self.0 >> 48) as f32 / 65536.0)
    }
}
