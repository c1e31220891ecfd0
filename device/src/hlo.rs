//! Just enough of a StableHLO writer for the programs that infeed generates.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Display};
use std::ops::{Add, Div, Mul, Sub};

use infeed_tensor::{Array, DType};

/// Items with commas between.
pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Reproducible `float32` weights that scale what they multiply by about `gain`.
pub(crate) fn random_matrix(shape: [usize; 2], gain: f32, seed: u32) -> Option<Array> {
    let bound = gain * (3.0 / shape[0] as f32).sqrt();
    let mut state = u64::from(seed).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let draw = |_| {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 32) as i32 as f32 / i32::MAX as f32 * bound
    };
    Array::from_slice(&shape, &(0..shape[0] * shape[1]).map(draw).collect::<Vec<_>>())
}

/// A tensor's type, printed as MLIR spells it.
#[derive(Clone)]
pub(crate) struct Type {
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl Type {
    pub(crate) fn new(dtype: DType, shape: &[usize]) -> Self {
        Self { dtype, shape: shape.to_vec() }
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes: String = self.shape.iter().map(|axis| format!("{axis}x")).collect();
        let element = match self.dtype {
            DType::Bool => "i1".into(),
            dtype => dtype.name().replace("float", "f").replace("int", "i"),
        };
        write!(f, "tensor<{axes}{element}>")
    }
}

/// A function under construction.
#[derive(Default)]
pub(crate) struct Function {
    types: RefCell<Vec<Type>>,
    parameters: RefCell<Vec<String>>,
    body: RefCell<String>,
    matmul_flops: Cell<f64>,
}

/// A parameter, or the result of an operation.
#[derive(Clone, Copy)]
pub(crate) struct Value<'f> {
    function: &'f Function,
    id: usize,
}

impl Function {
    pub(crate) fn parameter(&self, dtype: DType, shape: &[usize]) -> Value<'_> {
        let value = self.value(Type::new(dtype, shape));
        self.parameters.borrow_mut().push(format!("{value}: {}", value.of()));
        value
    }

    /// The numbers `0, 1, ...` along one axis.
    pub(crate) fn iota(&self, shape: &[usize], axis: usize) -> Value<'_> {
        let attribute = format!("iota_dimension = {axis} : i64");
        self.operation("iota", &[], &attribute, Type::new(DType::Int32, shape))
    }

    /// Two operations for each multiply-add of the matrix products so far.
    pub(crate) fn matmul_flops(&self) -> f64 {
        self.matmul_flops.get()
    }

    /// A module whose `main` is this function.
    pub(crate) fn module(&self, results: &[Value<'_>]) -> String {
        let (parameters, body) = (list(&*self.parameters.borrow()), self.body.borrow());
        let (names, types) = (list(results), list(results.iter().map(|value| value.of())));
        format!(
            "module {{\n  func.func public @main({parameters}) -> ({types}) {{\n\
             {body}    return {names} : {types}\n  }}\n}}\n"
        )
    }

    fn value(&self, of: Type) -> Value<'_> {
        self.types.borrow_mut().push(of);
        Value { function: self, id: self.types.borrow().len() - 1 }
    }

    fn define(&self, of: Type, text: String) -> Value<'_> {
        let value = self.value(of);
        *self.body.borrow_mut() += &format!("    {value} = {text}\n");
        value
    }

    fn scalar(&self, dtype: DType, number: f64) -> Value<'_> {
        let of = Type::new(dtype, &[]);
        let literal = if dtype.is_float() { format!("{number:.9e}") } else { number.to_string() };
        self.define(of.clone(), format!("stablehlo.constant dense<{literal}> : {of}"))
    }

    fn operation(
        &self,
        name: &str,
        operands: &[Value<'_>],
        attributes: &str,
        of: Type,
    ) -> Value<'_> {
        let (names, types) = (list(operands), list(operands.iter().map(|value| value.of())));
        let text = format!("\"stablehlo.{name}\"({names}) {{{attributes}}} : ({types}) -> {of}");
        self.define(of, text)
    }
}

fn array(name: &str, values: &[usize]) -> String {
    let colon = if values.is_empty() { "" } else { ": " };
    format!("{name} = array<i64{colon}{}>", list(values))
}

impl<'f> Value<'f> {
    fn of(self) -> Type {
        self.function.types.borrow()[self.id].clone()
    }

    pub(crate) fn shape(self) -> Vec<usize> {
        self.of().shape
    }

    fn reshaped(self, name: &str, attributes: &str, shape: &[usize]) -> Self {
        self.function.operation(name, &[self], attributes, Type::new(self.of().dtype, shape))
    }

    /// An elementwise operation on this value alone, such as `exponential`.
    pub(crate) fn map(self, name: &str) -> Self {
        self.reshaped(name, "", &self.shape())
    }

    /// An elementwise operation on two values, such as `maximum`.
    pub(crate) fn zip(self, name: &str, other: impl Operand<'f>) -> Self {
        self.function.operation(name, &[self, other.like(self)], "", self.of())
    }

    /// 1 where the comparison (`EQ`, `GT`...) holds and 0 elsewhere, as `float32`.
    pub(crate) fn is(self, comparison: &str, other: impl Operand<'f>) -> Self {
        let attribute =
            format!("comparison_direction = #stablehlo<comparison_direction {comparison}>");
        let of = Type::new(DType::Bool, &self.shape());
        self.function
            .operation("compare", &[self, other.like(self)], &attribute, of)
            .to(DType::Float32)
    }

    pub(crate) fn to(self, dtype: DType) -> Self {
        self.function.operation("convert", &[self], "", Type::new(dtype, &self.shape()))
    }

    pub(crate) fn reshape(self, shape: &[usize]) -> Self {
        self.reshaped("reshape", "", shape)
    }

    pub(crate) fn transpose(self, order: &[usize]) -> Self {
        let shape: Vec<_> = order.iter().map(|&axis| self.shape()[axis]).collect();
        self.reshaped("transpose", &array("permutation", order), &shape)
    }

    /// The corner of the given shape that starts at the origin.
    pub(crate) fn corner(self, shape: &[usize]) -> Self {
        let attributes = [
            array("start_indices", &vec![0; shape.len()]),
            array("limit_indices", shape),
            array("strides", &vec![1; shape.len()]),
        ];
        self.reshaped("slice", &list(attributes), shape)
    }

    /// Repeats the value to fill `shape`, in which its own axes are `axes`.
    pub(crate) fn broadcast(self, shape: &[usize], axes: &[usize]) -> Self {
        self.reshaped("broadcast_in_dim", &array("broadcast_dimensions", axes), shape)
    }

    pub(crate) fn sum(self, axes: &[usize]) -> Self {
        self.reduce("add", 0.0, axes)
    }

    pub(crate) fn max(self, axes: &[usize]) -> Self {
        self.reduce("maximum", -1e38, axes)
    }

    fn reduce(self, name: &str, start: f64, axes: &[usize]) -> Self {
        let (input, start) = (self.of(), self.function.scalar(self.of().dtype, start));
        let of = Type::new(input.dtype, &without(&input.shape, axes));
        let text = format!(
            "stablehlo.reduce({self} init: {start}) applies stablehlo.{name} across dimensions = \
             {axes:?} : ({input}, {}) -> {of}",
            start.of()
        );
        self.function.define(of, text)
    }

    /// The product of two matrices over the given axis of each.
    pub(crate) fn matmul(self, axis: usize, other: Self, other_axis: usize) -> Self {
        let (left, right) = (self.of(), other.of());
        let shape = [left.shape[1 - axis], right.shape[1 - other_axis]];
        let flops = 2.0 * left.shape[axis] as f64 * shape[0] as f64 * shape[1] as f64;
        self.function.matmul_flops.update(|total| total + flops);
        let of = Type::new(left.dtype, &shape);
        let text = format!(
            "stablehlo.dot_general {self}, {other}, contracting_dims = [{axis}] x [{other_axis}] : \
             ({left}, {right}) -> {of}"
        );
        self.function.define(of, text)
    }
}

fn without(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect()
}

impl Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.id)
    }
}

/// The right-hand side of an elementwise operation.
pub(crate) trait Operand<'f> {
    /// The operand with the type of `other`. Missing axes are added at the end.
    fn like(self, other: Value<'f>) -> Value<'f>;
}

impl<'f> Operand<'f> for Value<'f> {
    fn like(self, other: Value<'f>) -> Value<'f> {
        let axes: Vec<_> = (0..self.shape().len()).collect();
        let value =
            if self.of().dtype == other.of().dtype { self } else { self.to(other.of().dtype) };
        if self.shape() == other.shape() { value } else { value.broadcast(&other.shape(), &axes) }
    }
}

impl<'f> Operand<'f> for f64 {
    fn like(self, other: Value<'f>) -> Value<'f> {
        other.function.scalar(other.of().dtype, self).like(other)
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident $name:literal),*) => {$(
        impl<'f, T: Operand<'f>> $trait<T> for Value<'f> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.zip($name, other)
            }
        }
    )*};
}

arithmetic!(Add add "add", Sub sub "subtract", Mul mul "multiply", Div div "divide");
