//! The names of files and columns, as different systems and people write them.

/// The feature for a sample's image, or its first.
pub const IMAGE: &str = "image";
/// The feature for its class.
pub const LABEL: &str = "label";
/// The feature for its name.
pub const ID: &str = "id";
/// The feature for where its file was, if its id does not say.
pub const PATH: &str = "path";
/// The feature for its mask.
pub const MASK: &str = "mask";
/// The feature for its caption, as numbers in the vocabulary.
pub const TOKENS: &str = "tokens";
/// A flag that says whether its annotations were drawn on the image as its EXIF tag turns it.
pub const UPRIGHT: &str = "image/exif_orientation";

/// What the splits of a dataset are called.
pub const SPLITS: [&str; 8] =
    ["train", "training", "val", "valid", "validation", "dev", "test", "testing"];

/// Whether a folder has a name such as `train`.
pub fn is_split(name: &str) -> bool {
    SPLITS.iter().any(|split| name.eq_ignore_ascii_case(split))
}

/// Names that a label goes by, likeliest first.
pub const LABEL_NAMES: [&str; 14] = [
    "label",
    "labels",
    "class",
    "target",
    "image/class/label",
    "class_id",
    "class_name",
    "category",
    "category_id",
    "cls",
    "fine_label",
    "species",
    "sirna",
    OBJECT_LABEL,
];
/// The class of each box, as TensorFlow's detection datasets name it.
pub const OBJECT_LABEL: &str = "image/object/class/label";
/// The points of each box, from 0 to 1, each with its visibility.
pub const OBJECT_KEYPOINTS: &str = "image/object/keypoints";

/// Those after `qoi` cannot be decoded: such a file is reported, where a note is passed over.
const IMAGE_EXTENSIONS: [&str; 25] = [
    "jpg", "jpeg", "jpe", "jfif", "mpo", "png", "apng", "webp", "gif", "bmp", "tif", "tiff", "ico",
    "pbm", "pgm", "ppm", "pnm", "pam", "qoi", "avif", "heic", "heif", "jxl", "jp2", "dcm",
];
const CLUTTER: [&str; 5] = ["__MACOSX", "Thumbs.db", "desktop.ini", "@eaDir", "$RECYCLE.BIN"];

/// Whether a file or folder is something that a system leaves about.
pub fn is_clutter(part: &str) -> bool {
    part.starts_with('.') || CLUTTER.iter().any(|known| part.eq_ignore_ascii_case(known))
}

/// The parts of a path with either kind of slash, without any that could lead out of a folder.
pub fn parts(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split(['/', '\\']).filter(|part| !matches!(*part, "" | "." | ".."))
}

/// Those parts, with `/` between them.
pub fn clean_path(path: &str) -> String {
    parts(path).collect::<Vec<_>>().join("/")
}

/// The last part of a clean path.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The extension in lower case, or nothing.
pub fn extension(path: &str) -> String {
    file_name(path).rsplit_once('.').map_or(String::new(), |(_, end)| end.to_lowercase())
}

/// A path without its image extension, and that extension with its dot. Other dots stay, since ids
/// such as `1.2.840.10008` have them.
pub fn split_image_extension(path: &str) -> (&str, &str) {
    let is_known = |end: &str| IMAGE_EXTENSIONS.iter().any(|known| end.eq_ignore_ascii_case(known));
    path.split_at(path.rfind('.').filter(|&dot| is_known(&path[dot + 1..])).unwrap_or(path.len()))
}

/// Whether its extension is an image's.
pub fn is_image(path: &str) -> bool {
    !split_image_extension(path).1.is_empty()
}

/// A header as a feature's name: `Image Name ` and `image_name` are the same column.
pub fn column_name(header: &str) -> String {
    let header = fold_case(&header.replace(['\u{feff}', '\u{200b}'], ""));
    header.split_whitespace().collect::<Vec<_>>().join("_")
}

/// Each combining accent, the small Latin and Cyrillic letters that take it, and what they become.
const ACCENTS: [(char, &str, &str); 13] = [
    ('\u{300}', "aeiouеи", "àèìòùѐѝ"),
    ('\u{301}', "aeiouyclnrszгк", "áéíóúýćĺńŕśźѓќ"),
    ('\u{302}', "aeioucghjswy", "âêîôûĉĝĥĵŝŵŷ"),
    ('\u{303}', "anoiu", "ãñõĩũ"),
    ('\u{304}', "aeiou", "āēīōū"),
    ('\u{306}', "aegiouиу", "ăĕğĭŏŭйў"),
    ('\u{307}', "cegz", "ċėġż"),
    ('\u{308}', "aeiouyеі", "äëïöüÿёї"),
    ('\u{30a}', "au", "åů"),
    ('\u{30b}', "ou", "őű"),
    ('\u{30c}', "cdelnrstz", "čďěľňřšťž"),
    ('\u{327}', "cgklnrst", "çģķļņŗşţ"),
    ('\u{328}', "aeiu", "ąęįų"),
];

/// A name in lower case, with each accent joined to its letter: macOS stores the two apart.
pub fn fold_case(name: &str) -> String {
    if name.is_ascii() {
        return name.to_ascii_lowercase();
    }
    let mut folded = String::new();
    for next in name.to_lowercase().chars() {
        let joined =
            ACCENTS.iter().find(|accent| accent.0 == next).and_then(|(_, bare, accented)| {
                bare.chars().zip(accented.chars()).find(|&(letter, _)| folded.ends_with(letter))
            });
        if joined.is_some() {
            folded.pop();
        }
        folded.push(joined.map_or(next, |(_, letter)| letter));
    }
    folded
}
