// What formulas-inl.h asks for, on Highway vectors. Like it, this file is included once for each
// instruction set, inside that set's namespace.

#ifndef CONVSERVE_FORMULA
#define CONVSERVE_FORMULA HWY_INLINE
#endif

using FloatTag = hn::ScalableTag<float>;
using FloatVector = hn::Vec<FloatTag>;

// A formula is one long chain of dependent instructions, so a Real is several vectors whose chains
// run side by side.
constexpr int kChains = 4;
constexpr auto kVectorLanes = static_cast<int64_t>(hn::MaxLanes(FloatTag()));

// NOLINTBEGIN(google-explicit-constructor,*-c-arrays): formulas mix floats and vectors freely.
struct Real {
  Real() = default;
  HWY_INLINE Real(float scalar) {
    for (FloatVector& part : parts) part = hn::Set(FloatTag(), scalar);
  }
  FloatVector parts[kChains];
};
struct Condition {
  hn::Mask<FloatTag> parts[kChains];
};
// NOLINTEND(google-explicit-constructor,*-c-arrays)

// Applies `function` to each vector of its operands in turn.
template <typename Result = Real, typename Function, typename... Operands>
HWY_INLINE Result Each(const Function& function, const Operands&... operands) {
  Result result;
#pragma GCC unroll 4
  for (int i = 0; i < kChains; ++i) result.parts[i] = function(operands.parts[i]...);
  return result;
}
#ifndef CONVSERVE_VECTOR
#define CONVSERVE_VECTOR(name) [](auto... vectors) HWY_ATTR { return hn::name(vectors...); }
#endif

HWY_INLINE Real operator-(Real x) { return Each(CONVSERVE_VECTOR(Neg), x); }
HWY_INLINE Real operator+(Real a, Real b) { return Each(CONVSERVE_VECTOR(Add), a, b); }
HWY_INLINE Real operator-(Real a, Real b) { return Each(CONVSERVE_VECTOR(Sub), a, b); }
HWY_INLINE Real operator*(Real a, Real b) { return Each(CONVSERVE_VECTOR(Mul), a, b); }
HWY_INLINE Real operator/(Real a, Real b) { return Each(CONVSERVE_VECTOR(Div), a, b); }
HWY_INLINE Condition operator<(Real a, Real b) {
  return Each<Condition>(CONVSERVE_VECTOR(Lt), a, b);
}
HWY_INLINE Condition operator>(Real a, Real b) {
  return Each<Condition>(CONVSERVE_VECTOR(Gt), a, b);
}
HWY_INLINE Condition operator>=(Real a, Real b) {
  return Each<Condition>(CONVSERVE_VECTOR(Ge), a, b);
}
HWY_INLINE Condition operator==(Real a, Real b) {
  return Each<Condition>(CONVSERVE_VECTOR(Eq), a, b);
}

HWY_INLINE Real Select(Condition condition, Real then, Real otherwise) {
  return Each(CONVSERVE_VECTOR(IfThenElse), condition, then, otherwise);
}
HWY_INLINE Real Abs(Real x) { return Each(CONVSERVE_VECTOR(Abs), x); }
HWY_INLINE Real MulAdd(Real a, Real b, Real c) { return Each(CONVSERVE_VECTOR(MulAdd), a, b, c); }

#if HWY_TARGET == HWY_SCALAR
// Highway's scalar versions are approximations that mishandle infinities.
HWY_INLINE Real Sqrt(Real x) {
  return Each([](FloatVector v) { return FloatVector(std::sqrt(v.raw)); }, x);
}
HWY_INLINE Real RoundToEven(Real x) {
  return Each([](FloatVector v) { return FloatVector(std::rint(v.raw)); }, x);
}
#else
HWY_INLINE Real Sqrt(Real x) { return Each(CONVSERVE_VECTOR(Sqrt), x); }
HWY_INLINE Real RoundToEven(Real x) { return Each(CONVSERVE_VECTOR(Round), x); }
#endif

// The coefficients run from the highest power down.
template <typename... Lower>
HWY_INLINE Real Polynomial(Real x, float highest, Lower... lower) {
  Real sum = highest;
  ((sum = MulAdd(sum, x, lower)), ...);
  return sum;
}

// exp(r) - 1 by its series, to 4e-7 of the result where |r| <= ln(2) / 2.
HWY_INLINE Real Expm1NearZero(Real r) {
  return r * Polynomial(r, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F);
}

HWY_INLINE Real Exp(Real x) {
  // Past these bounds the result is 0 or infinite anyway.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  x = Each(CONVSERVE_VECTOR(Min), Real(89.0F), x);  // NaN, second, passes.
  x = Each(CONVSERVE_VECTOR(Max), Real(-105.0F), x);
#else
  x = Select(x < -105.0F, -105.0F, Select(x > 89.0F, 89.0F, x));
#endif

  // x = n ln(2) + r. Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits. The
  // first part of ln(2) has so few bits that its product with n is exact.
  constexpr float kRounder = 0x1.8p23F;
  const Real shifted = x * 1.44269504F + kRounder;
  const Real n = shifted - kRounder;
  const Real r = x - n * 0.693359375F + n * 2.12194440e-4F;

#if HWY_TARGET <= HWY_AVX3
  const auto scale = [](FloatVector value, FloatVector power) HWY_ATTR {
    return FloatVector{_mm512_maskz_scalef_ps(-1, value.raw, power.raw)};
  };
  return Each(scale, Expm1NearZero(r) + 1.0F, n);
#else
  // 2^n comes in two factors, so that subnormal and infinite results need no case of their own.
  const auto scale = [](FloatVector less_one, FloatVector rounded) HWY_ATTR {
    const hn::RebindToUnsigned<FloatTag> bits;
    const auto biased =
        hn::Sub(hn::BitCast(bits, rounded), hn::Set(bits, BitCast<uint32_t>(kRounder) - 2 * 127));
    const auto half = hn::ShiftRight<1>(biased);
    const FloatVector first = hn::BitCast(FloatTag(), hn::ShiftLeft<23>(half));
    const FloatVector second = hn::BitCast(FloatTag(), hn::ShiftLeft<23>(hn::Sub(biased, half)));
    return hn::Mul(hn::MulAdd(less_one, first, first), second);
  };
  return Each(scale, Expm1NearZero(r), shifted);
#endif
}

HWY_INLINE Real Expm1(Real x) { return Select(Abs(x) < 0.3465F, Expm1NearZero(x), Exp(x) - 1.0F); }

// log(1 + x) is 2 atanh(s) with s = x / (2 + x), which is at most 1/3 here.
HWY_INLINE Real Log1p(Real x) {
  const Real twice = x / (1.0F + 0.5F * x);
  return twice * Polynomial(0.25F * twice * twice, 1.0F / 13, 1.0F / 11, 1.0F / 9, 1.0F / 7,
                            1.0F / 5, 1.0F / 3, 1.0F);
}

// The polynomial is a least-squares fit of exp(x^2) erfc(x) / t for x from 0 to 11, good to 2e-7.
HWY_INLINE Real Erfc(Real x) {
  const Real t = 1.0F / (1.0F + 0.5F * Abs(x));
  const Real tail =
      t *
      Polynomial(t, -0.0602448359F, 0.290091902F, -0.498125225F, 0.289945543F, -0.0343456455F,
                 0.205743343F, 0.242387325F, 0.282465816F, 0.282081723F) *
      Exp(-x * x);
  return Select(x < 0.0F, 2.0F - tail, tail);
}
