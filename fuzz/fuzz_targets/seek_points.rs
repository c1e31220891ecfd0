//! Wrong seek points may give wrong pixels, but never a crash, a hang or an error for a sound file.
//!
//! The input is a JPEG followed by bytes that spoil its seek points, so JPEGs are good seeds.
#![no_main]

use infeed_codec::{Decoder, Request};
use infeed_fuzz::jpeg::{decode, options, request};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let end = input.windows(2).rposition(|pair| pair == [0xFF, 0xD9]);
    let (file, noise) = input.split_at(end.map_or(input.len(), |at| at + 2));
    let (&choices, noise) = noise.split_first_chunk().unwrap_or((&[60, 60, 255, 255, 0], noise));
    let mut decoder = Decoder::new();
    let Some(image) = decoder.open(file, options()).ok().filter(|image| image.uses_seek_points())
    else {
        return;
    };
    let part = request(image.size(), image.max_reduction(), choices);
    let sound = decode(Decoder::new(), file, &part);

    // The noise as it is, and laid over true points or over a bare header, so that it often gets
    // past the checks of version and length.
    let header = [&[1, 16, 0, 0, 0, 1, 0][..], &(file.len() as u32).to_le_bytes()].concat();
    let mut spoilt = sound.clone().ok().and_then(|(_, points)| points).unwrap_or(header);
    spoilt.resize(spoilt.len().max(noise.len()), 0);
    spoilt.iter_mut().rev().zip(noise).for_each(|(byte, noise)| *byte ^= noise);
    for (decoder, points) in [(Decoder::portable(), noise), (Decoder::new(), &spoilt)] {
        let outcome = decode(decoder, file, &Request { seek_points: Some(points), ..part });
        if let Ok((pixels, _)) = &sound {
            let (found, new_points) = outcome.unwrap();
            assert!(new_points.is_none() || found == *pixels, "a full scan gives the true pixels");
        }
    }
});
