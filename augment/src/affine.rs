//! Affine maps of the plane, with x to the right and y down.

/// A position, x first. Pixel `i` covers the positions from `i` to `i + 1`.
pub(crate) type Point = [f64; 2];

/// The rows that give x and y from `[x, y, 1]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Affine(pub [[f64; 3]; 2]);

impl Affine {
    pub fn shift([x, y]: Point) -> Self {
        Self([[1.0, 0.0, x], [0.0, 1.0, y]])
    }

    pub fn zoom([x, y]: [f64; 2]) -> Self {
        Self([[x, 0.0, 0.0], [0.0, y, 0.0]])
    }

    /// Clockwise as seen on a screen. Quarter turns are exact.
    pub fn turn(degrees: f64) -> Self {
        let (mut sin, mut cos) = libm::sincos(degrees.to_radians());
        if degrees % 90.0 == 0.0 {
            (sin, cos) = (sin.round(), cos.round());
        }
        Self([[cos, -sin, 0.0], [sin, cos, 0.0]])
    }

    /// Slides rows left by `x` for each row down, and then columns up by `y` for each to the right.
    pub fn shear([x, y]: [f64; 2]) -> Self {
        Self([[1.0, -x, 0.0], [-y, 1.0 + x * y, 0.0]])
    }

    pub fn then(self, next: Self) -> Self {
        let [x, y] = self.0;
        Self(
            next.0.map(|[a, b, c]| {
                [a * x[0] + b * y[0], a * x[1] + b * y[1], a * x[2] + b * y[2] + c]
            }),
        )
    }

    /// The same map with its origin moved to `centre`.
    pub fn about(self, centre: Point) -> Self {
        Self::shift(centre.map(|at| -at)).then(self).then(Self::shift(centre))
    }

    pub fn inverse(self) -> Self {
        let [[a, b, x], [c, d, y]] = self.0;
        let area = a * d - b * c;
        Self::shift([-x, -y]).then(Self([[d / area, -b / area, 0.0], [-c / area, a / area, 0.0]]))
    }

    /// Whether it turns left into right.
    pub fn mirrors(self) -> bool {
        let [[a, b, _], [c, d, _]] = self.0;
        a * d < b * c
    }

    pub fn apply(self, [x, y]: Point) -> Point {
        self.0.map(|[a, b, c]| a * x + b * y + c)
    }

    /// The upright box around the image of a box. Both are `[x0, y0, x1, y1]`.
    pub fn bounds(self, [x0, y0, x1, y1]: [f64; 4]) -> [f64; 4] {
        let corners = [[x0, y0], [x1, y0], [x0, y1], [x1, y1]].map(|corner| self.apply(corner));
        let least =
            |axis: usize| corners.iter().fold(f64::INFINITY, |least, at| least.min(at[axis]));
        let most =
            |axis: usize| corners.iter().fold(f64::NEG_INFINITY, |most, at| most.max(at[axis]));
        [least(0), least(1), most(0), most(1)]
    }

    /// How far it moves everything, if that is all it does and pixels land on pixels.
    pub fn whole_shift(self) -> Option<[isize; 2]> {
        let by = self.apply([0.0; 2]).map(f64::round);
        (self == Self::shift(by)).then(|| by.map(|by| by as isize))
    }
}
