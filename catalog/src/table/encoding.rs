//! From a file's bytes to its text.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// The text, with `\n` for every line end, and the encoding's name unless that is UTF-8.
pub fn decode_text(
    bytes: &[u8],
    stated: Option<&str>,
) -> Result<(String, Option<&'static str>), String> {
    let encoding = match (stated, bytes) {
        (_, [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..]) => {
            return Err("this is a workbook or an archive, not text; save the sheet as CSV".into());
        }
        (Some(label), _) => Encoding::for_label(label.as_bytes()).ok_or_else(|| {
            format!("{label:?} is no encoding that is known; name one such as gbk or shift_jis")
        })?,
        // The detector is for web pages, and so knows UTF-16 only by its mark.
        (None, [1..=255, 0, ..]) => UTF_16LE,
        (None, [0, 1..=255, ..]) => UTF_16BE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(bytes, true);
            detector.guess(None, Utf8Detection::Allow)
        }
    };
    let (text, encoding, is_malformed) = encoding.decode(bytes);
    if is_malformed {
        return Err(format!(
            "it is not all {} text; save it again as UTF-8, or give --encoding",
            encoding.name()
        ));
    }
    if text.contains('\0') {
        return Err(
            "it holds a NUL byte, as text does not; remove that, or save it as CSV in UTF-8".into(),
        );
    }
    // Files that were joined end to end have a mark at each seam.
    let text = text
        .trim_end_matches('\u{1a}')
        .replace('\u{feff}', "")
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    Ok((text, (encoding != UTF_8).then(|| encoding.name())))
}
