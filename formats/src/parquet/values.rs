//! One column's values, some rows at a time.

use std::ops::Range;

use parquet::basic::{ConvertedType, LogicalType, Repetition, Type as PhysicalType};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::{ParquetError, Result};
use parquet::record::Field;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};

use crate::{Cell, ExampleBuilder, FeatureKind};

#[derive(Clone)]
enum Value {
    Number(Cell<'static>),
    Text(ByteArray),
}

/// The values of some rows.
pub struct Batch {
    kind: FeatureKind,
    is_list: bool,
    values: Vec<Value>,
    rows: Vec<Range<usize>>,
}

impl Batch {
    /// Reads exactly so many rows. `lists` has the column's [`list_depths`].
    pub fn read(
        reader: &mut ColumnReader,
        column: &ColumnDescPtr,
        lists: &[i16],
        rows: usize,
    ) -> Result<Self> {
        let is_text = matches!(column.converted_type(), ConvertedType::UTF8 | ConvertedType::NONE)
            && column.logical_type_ref() != Some(&LogicalType::Float16);
        let bytes = |value: ByteArray| match is_text {
            true => Ok(Value::Text(value)),
            false => Field::convert_byte_array(column, value).map(Value::from),
        };
        let (of, levels) = (|field| Ok(Value::from(field)), (column, lists));
        match reader {
            ColumnReader::BoolColumnReader(it) => read(it, levels, rows, |it| of(Field::Bool(it))),
            ColumnReader::Int32ColumnReader(it) => {
                read(it, levels, rows, |it| of(Field::convert_int32(column, it)))
            }
            ColumnReader::Int64ColumnReader(it) => {
                read(it, levels, rows, |it| of(Field::convert_int64(column, it)))
            }
            ColumnReader::Int96ColumnReader(it) => {
                read(it, levels, rows, |it| of(Field::convert_int96(column, it)))
            }
            ColumnReader::FloatColumnReader(it) => {
                read(it, levels, rows, |it| of(Field::Float(it)))
            }
            ColumnReader::DoubleColumnReader(it) => {
                read(it, levels, rows, |it| of(Field::Double(it)))
            }
            ColumnReader::ByteArrayColumnReader(it) => read(it, levels, rows, bytes),
            ColumnReader::FixedLenByteArrayColumnReader(it) => {
                read(it, levels, rows, |it| bytes(it.into()))
            }
        }
    }

    /// A row's strings.
    pub fn strings(&self, row: usize) -> impl Iterator<Item = &[u8]> {
        self.cells(row)
            .filter_map(|cell| if let Cell::Text(text) = cell { Some(text) } else { None })
    }

    /// Adds a row's values as a feature. A null leaves it out, unless the column holds lists.
    pub fn add_to(&self, example: ExampleBuilder, name: &str, row: usize) -> ExampleBuilder {
        match (self.rows[row].is_empty(), self.kind) {
            (false, _) => example.cells(name.into(), self.cells(row)),
            _ if !self.is_list => example,
            (_, FeatureKind::Int) => example.ints(name, []),
            (_, FeatureKind::Float) => example.floats(name, []),
            (_, FeatureKind::Bytes) => example.bytes(name, [[]; 0]),
        }
    }

    fn cells(&self, row: usize) -> impl Iterator<Item = Cell<'_>> + Clone {
        self.values[self.rows[row].clone()].iter().map(|value| match value {
            Value::Number(number) => *number,
            Value::Text(text) => Cell::Text(text.data()),
        })
    }
}

fn read<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    (column, lists): (&ColumnDescPtr, &[i16]),
    rows: usize,
    convert: impl Fn(T::T) -> Result<Value>,
) -> Result<Batch> {
    let (mut depths, mut repeats, mut stored) = (Vec::new(), Vec::new(), Vec::new());
    let (_, _, levels) =
        reader.read_records(rows, Some(&mut depths), Some(&mut repeats), &mut stored)?;
    let (kind, is_list) = (kind_of(column), !lists.is_empty());
    let gap = match kind {
        FeatureKind::Bytes => Value::Text("".into()),
        _ => Value::Number(Cell::GAP),
    };
    let mut batch = Batch { kind, is_list, values: Vec::new(), rows: Vec::new() };
    let mut stored = stored.into_iter();
    let inconsistent = || ParquetError::General("a column has other rows than its group".into());
    for level in 0..levels {
        if repeats.get(level).is_none_or(|&repeat| repeat == 0) {
            batch.rows.push(batch.values.len()..batch.values.len());
        }
        batch.values.push(match depths.get(level).copied().unwrap_or(0) {
            depth if depth == column.max_def_level() => {
                convert(stored.next().ok_or_else(inconsistent)?)?
            }
            depth if is_list && depth > lists[0] && !lists.contains(&depth) => gap.clone(),
            _ => continue,
        });
        batch.rows.last_mut().ok_or_else(inconsistent)?.end += 1;
    }
    if batch.rows.len() == rows { Ok(batch) } else { Err(inconsistent()) }
}

/// For each list around a column, from the outside in, the definition level that says it is empty.
pub fn list_depths(schema: &SchemaDescriptor, leaf: usize) -> Vec<i16> {
    let (column, mut field) = (schema.column(leaf), schema.root_schema());
    let (mut lists, mut depth) = (Vec::new(), 0);
    for name in column.path().parts() {
        let Some(inner) = field.get_fields().iter().find(|it| it.name() == name) else { break };
        field = inner;
        let repetition = field.get_basic_info().repetition();
        lists.extend((repetition == Repetition::REPEATED).then_some(depth));
        depth += i16::from(repetition != Repetition::REQUIRED);
    }
    lists
}

fn kind_of(column: &ColumnDescPtr) -> FeatureKind {
    use ConvertedType::*;
    match (column.physical_type(), column.converted_type()) {
        _ if column.logical_type_ref() == Some(&LogicalType::Float16) => FeatureKind::Float,
        (PhysicalType::FLOAT | PhysicalType::DOUBLE, _) => FeatureKind::Float,
        (_, INT_8 | INT_16 | INT_32 | INT_64 | UINT_8 | UINT_16 | UINT_32 | UINT_64)
        | (PhysicalType::BOOLEAN | PhysicalType::INT32 | PhysicalType::INT64, NONE) => {
            FeatureKind::Int
        }
        _ => FeatureKind::Bytes,
    }
}

/// Dates, times and decimals become text.
impl From<Field> for Value {
    fn from(field: Field) -> Self {
        Self::Number(match field {
            Field::Bool(value) => Cell::Int(value.into()),
            Field::Byte(value) => Cell::Int(value.into()),
            Field::Short(value) => Cell::Int(value.into()),
            Field::Int(value) => Cell::Int(value.into()),
            Field::Long(value) => Cell::Int(value),
            Field::UByte(value) => Cell::Int(value.into()),
            Field::UShort(value) => Cell::Int(value.into()),
            Field::UInt(value) => Cell::Int(value.into()),
            Field::ULong(value) if i64::try_from(value).is_ok() => Cell::Int(value as i64),
            Field::Float16(value) => Cell::Float(value.into()),
            Field::Float(value) => Cell::Float(value.into()),
            Field::Double(value) => Cell::Float(value),
            Field::Bytes(bytes) => return Self::Text(bytes),
            Field::Str(text) => return Self::Text(text.into_bytes().into()),
            other => return Self::Text(other.to_string().into_bytes().into()),
        })
    }
}
