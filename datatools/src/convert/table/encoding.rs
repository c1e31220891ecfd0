//! From a file's bytes to its text.

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// Reads UTF-8, UTF-16 with or without its mark, or else Windows-1252. Line ends become `\n`.
pub fn decode_text(bytes: Vec<u8>) -> Result<String, &'static str> {
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err("this is a workbook or an archive, not text; save the sheet as CSV");
    }
    let head = &bytes[..bytes.len().min(512)];
    let zeros = |first| head.iter().skip(first).step_by(2).filter(|&&byte| byte == 0).count();
    let wide = match Encoding::for_bom(head) {
        Some((encoding, _)) => Some(encoding).filter(|&it| it == UTF_16LE || it == UTF_16BE),
        None if zeros(1) * 4 > head.len() => Some(UTF_16LE),
        None if zeros(0) * 4 > head.len() => Some(UTF_16BE),
        None => None,
    };
    let mut text = match wide {
        Some(encoding) => encoding
            .decode_without_bom_handling_and_without_replacement(&bytes)
            .ok_or("the UTF-16 text is damaged or cut short; save it again as UTF-8")?
            .into_owned(),
        None => String::from_utf8(bytes).unwrap_or_else(|error| by_line(error.as_bytes())),
    };
    if text.contains('\0') {
        return Err(
            "it holds a NUL byte, as text does not; remove that, or save it as CSV in UTF-8",
        );
    }
    // Files that were joined end to end have a mark at each seam.
    if text.contains('\u{feff}') {
        text = text.replace('\u{feff}', "");
    }
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    text.truncate(text.trim_end_matches('\u{1a}').len());
    Ok(text)
}

/// Each line on its own, so that one pasted from elsewhere does not garble the rest.
fn by_line(bytes: &[u8]) -> String {
    let decode = |line| match str::from_utf8(line) {
        Ok(text) => text.into(),
        Err(_) => WINDOWS_1252.decode_without_bom_handling(line).0,
    };
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    bytes.split_inclusive(|&byte| byte == b'\n').map(decode).collect()
}
