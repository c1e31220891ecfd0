//! Protobuf's wire format, read in place.

/// Why some bytes are not the message that they should be.
pub type Malformed = &'static str;

pub const TOO_LONG: Malformed = "an integer is longer than ten bytes";
pub const CUT_SHORT: Malformed = "a field runs past the end of its message";
pub const WRONG_TYPE: Malformed = "a field has the wrong type";

/// A field's value. Integers of every width are widened to 64 bits.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Number(Encoding, u64),
    Bytes(&'a [u8]),
    /// An obsolete construct that none of our messages use, already skipped.
    Group,
}

/// How one number is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Varint,
    Fixed32,
    Fixed64,
}

impl Encoding {
    #[inline]
    fn read(self, bytes: &mut &[u8]) -> Result<u64, Malformed> {
        match self {
            Self::Varint => read_varint(bytes),
            Self::Fixed32 => read_array(bytes).map(|word| u32::from_le_bytes(word).into()),
            Self::Fixed64 => read_array(bytes).map(u64::from_le_bytes),
        }
    }
}

impl<'a> Value<'a> {
    /// The contents of a string or a nested message.
    #[inline]
    pub fn bytes(self) -> Result<&'a [u8], Malformed> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            _ => Err(WRONG_TYPE),
        }
    }

    pub fn varint(self) -> Result<u64, Malformed> {
        match self {
            Self::Number(Encoding::Varint, number) => Ok(number),
            _ => Err(WRONG_TYPE),
        }
    }

    /// One occurrence of a repeated number, packed or not. It ends after an error.
    #[inline]
    pub fn numbers(
        self,
        encoding: Encoding,
    ) -> impl Iterator<Item = Result<u64, Malformed>> + Clone {
        let (mut single, mut packed) = match self {
            Self::Bytes(packed) => (None, packed),
            Self::Number(found, number) if found == encoding => (Some(Ok(number)), &[][..]),
            _ => (Some(Err(WRONG_TYPE)), &[][..]),
        };
        std::iter::from_fn(move || match packed {
            [] => single.take(),
            _ => Some(encoding.read(&mut packed).inspect_err(|_| packed = &[])),
        })
    }
}

/// A message's fields, as numbers and values. It ends after an error.
#[derive(Clone)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Iterator for Fields<'a> {
    type Item = Result<(u32, Value<'a>), Malformed>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        (!self.0.is_empty()).then(|| read_field(&mut self.0).inspect_err(|_| self.0 = &[]))
    }
}

/// Calls `visit` with each occurrence of field `number`, and checks the framing of the others.
#[inline]
pub fn for_each<'a>(
    message: &'a [u8],
    number: u32,
    mut visit: impl FnMut(Value<'a>) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    Fields(message).try_for_each(|field| match field? {
        (found, value) if found == number => visit(value),
        _ => Ok(()),
    })
}

/// The occurrences of field `number` in a message that is known to be well formed.
#[inline]
pub fn values(message: &[u8], number: u32) -> impl Iterator<Item = Value<'_>> + Clone {
    Fields(message)
        .map_while(Result::ok)
        .filter(move |field| field.0 == number)
        .map(|field| field.1)
}

/// Like [`values`], for a field that holds strings or messages.
#[inline]
pub fn nested(message: &[u8], number: u32) -> impl Iterator<Item = &[u8]> + Clone {
    values(message, number).filter_map(|value| value.bytes().ok())
}

#[inline]
fn read_field<'a>(bytes: &mut &'a [u8]) -> Result<(u32, Value<'a>), Malformed> {
    let (number, wire_type) = read_tag(bytes)?;
    let value = if wire_type == 3 { skip_group(bytes)? } else { read_value(bytes, wire_type)? };
    Ok((number, value))
}

#[inline]
fn read_tag(bytes: &mut &[u8]) -> Result<(u32, u32), Malformed> {
    match u32::try_from(read_varint(bytes)?) {
        Ok(tag @ 8..) => Ok((tag >> 3, tag & 7)),
        _ => Err("a field has an impossible number"),
    }
}

#[inline]
fn read_value<'a>(bytes: &mut &'a [u8], wire_type: u32) -> Result<Value<'a>, Malformed> {
    let encoding = match wire_type {
        2 => {
            let len = usize::try_from(read_varint(bytes)?).map_err(|_| CUT_SHORT)?;
            return bytes.split_off(..len).map(Value::Bytes).ok_or(CUT_SHORT);
        }
        0 => Encoding::Varint,
        1 => Encoding::Fixed64,
        5 => Encoding::Fixed32,
        _ => return Err("a field has an unknown wire type"),
    };
    Ok(Value::Number(encoding, encoding.read(bytes)?))
}

#[cold]
fn skip_group<'a>(bytes: &mut &'a [u8]) -> Result<Value<'a>, Malformed> {
    let mut depth = 1_usize;
    while depth > 0 {
        match read_tag(bytes)?.1 {
            3 => depth += 1,
            4 => depth -= 1,
            wire_type => _ = read_value(bytes, wire_type)?,
        }
    }
    Ok(Value::Group)
}

#[inline]
pub fn read_varint(bytes: &mut &[u8]) -> Result<u64, Malformed> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first().ok_or(CUT_SHORT)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(TOO_LONG)
}

#[inline]
fn read_array<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], Malformed> {
    let (array, rest) = bytes.split_first_chunk().ok_or(CUT_SHORT)?;
    *bytes = rest;
    Ok(*array)
}
