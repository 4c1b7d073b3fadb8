#include "tensorwell/core/spec/expression.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "tensorwell/core/base/float_environment.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

constexpr size_t kMaxExpressionBytes = 4096;
constexpr size_t kMaxExpressionDepth = 64;
constexpr absl::int128 kGreatestTerm = absl::MakeInt128(1, 0);

// An exact fraction in its lowest terms, or a float64 once a literal was not whole.
struct Quantity {
  absl::int128 top = 0;
  absl::int128 bottom = 1;  // Above 0. Neither is past kGreatestTerm.
  std::optional<double> real = {};

  double ToDouble() const {
    return real ? *real : Number(top).ToDouble() / Number(bottom).ToDouble();
  }
  Quantity Negated() const { return {-top, bottom, real ? std::optional(-*real) : std::nullopt}; }
};

using QuantityOr = absl::StatusOr<Quantity>;

absl::Status TooLarge() { return Invalid("it passes 2^64; write a number that large as 1e30"); }

QuantityOr Fraction(absl::int128 top, absl::int128 bottom) {
  absl::int128 divisor = top < 0 ? -top : top;
  for (absl::int128 rest = bottom < 0 ? -bottom : bottom; rest != 0;)
    divisor = std::exchange(rest, divisor % rest);
  if (bottom < 0) divisor = -divisor;
  const Quantity result{top / divisor, bottom / divisor};
  if (std::max({result.top, -result.top, result.bottom}) > kGreatestTerm) return TooLarge();
  return result;
}

// `operation` is one of + * /.
QuantityOr Combine(const Quantity& a, char operation, const Quantity& b) {
  const double x = a.ToDouble();
  const double y = b.ToDouble();
  if (operation == '/' && y == 0) return Invalid("it divides by 0");
  if (a.real || b.real) {
    const double result = operation == '+' ? x + y : operation == '*' ? x * y : x / y;
    if (std::isfinite(result)) return Quantity{.real = result};
    return Invalid("its value is not finite");
  }
  bool fits = true;
  const auto times = [&](absl::int128 p, absl::int128 q) {
    fits = fits && std::abs(Number(p).ToDouble() * Number(q).ToDouble()) < 0x1p125;
    return fits ? p * q : 1;
  };
  absl::int128 top = times(a.top, operation == '*' ? b.top : b.bottom);
  if (operation == '+') top += times(b.top, a.bottom);
  const absl::int128 bottom = times(a.bottom, operation == '/' ? b.top : b.bottom);
  return fits ? Fraction(top, bottom) : TooLarge();
}

QuantityOr FloorDivide(const Quantity& a, const Quantity& b) {
  TW_ASSIGN_OR_RETURN(const Quantity ratio, Combine(a, '/', b));
  if (ratio.real) return Quantity{.real = std::floor(*ratio.real)};
  return Quantity{ratio.top / ratio.bottom - (ratio.top % ratio.bottom < 0 ? 1 : 0)};
}

QuantityOr Remainder(const Quantity& a, const Quantity& b) {
  TW_ASSIGN_OR_RETURN(const Quantity quotient, FloorDivide(a, b));
  TW_ASSIGN_OR_RETURN(const Quantity multiple, Combine(quotient, '*', b));
  return Combine(a, '+', multiple.Negated());
}

bool IsLess(const Quantity& a, const Quantity& b) {
  const bool whole = !a.real && !b.real && a.bottom == 1 && b.bottom == 1;
  return whole ? a.top < b.top : a.ToDouble() < b.ToDouble();
}

bool IsWordCharacter(char c) {
  return absl::ascii_isalnum(static_cast<unsigned char>(c)) || c == '_';
}

class Evaluator {
 public:
  Evaluator(std::string_view text, const DimLookup& dims) : scanner_(text), dims_(dims) {}

  QuantityOr Whole() && {
    TW_ASSIGN_OR_RETURN(const Quantity value, Sum());
    if (scanner_.AtEnd()) return value;
    return Invalid("one of + - * / // %% belongs at %s", scanner_.Here());
  }

 private:
  QuantityOr Sum() {
    TW_ASSIGN_OR_RETURN(Quantity sum, Product());
    while (scanner_.NextIs('+') || scanner_.NextIs('-')) {
      const bool minus = !scanner_.Take('+') && scanner_.Take('-');
      TW_ASSIGN_OR_RETURN(const Quantity term, Product());
      TW_ASSIGN_OR_RETURN(sum, Combine(sum, '+', minus ? term.Negated() : term));
    }
    return sum;
  }

  QuantityOr Product() {
    QuantityOr product = Factor();
    while (product.ok() && (scanner_.NextIs('*') || scanner_.NextIs('/') || scanner_.NextIs('%'))) {
      const char operation = scanner_.rest().front();
      scanner_.Take(operation);
      const bool floors =
          operation == '/' && scanner_.rest().starts_with('/') && scanner_.Take('/');
      TW_ASSIGN_OR_RETURN(const Quantity factor, Factor());
      product = floors             ? FloorDivide(*product, factor)
                : operation == '%' ? Remainder(*product, factor)
                                   : Combine(*product, operation, factor);
    }
    return product;
  }

  QuantityOr Factor() {
    if (++depth_ > kMaxExpressionDepth)
      return Invalid("it nests more than %d deep", kMaxExpressionDepth);
    QuantityOr value;
    if (scanner_.Take('-')) {
      value = Factor();
      if (value.ok()) value = value->Negated();
    } else if (scanner_.Take('(')) {
      value = Sum();
      if (value.ok()) TW_RETURN_IF_ERROR(Close());
    } else {
      value = scanner_.Take('+') ? Factor() : Word();
    }
    --depth_;
    return value;
  }

  absl::Status Close() {
    return scanner_.Take(')') ? absl::OkStatus() : Invalid(") is missing at %s", scanner_.Here());
  }

  // A number, a dim or a function's call.
  QuantityOr Word() {
    const std::string here = scanner_.Here();
    const std::string_view rest = scanner_.rest();
    const bool numeric =
        !rest.empty() &&
        (rest[0] == '.' || absl::ascii_isdigit(static_cast<unsigned char>(rest[0])));
    const bool decimal = numeric && !rest.starts_with("0x") && !rest.starts_with("0X");
    size_t end = 0;
    while (end < rest.size() &&
           (IsWordCharacter(rest[end]) || (numeric && rest[end] == '.') ||
            (decimal && (rest[end] == '+' || rest[end] == '-') && (rest[end - 1] | 32) == 'e'))) {
      ++end;
    }
    const std::string_view word = rest.substr(0, end);
    scanner_ = Scanner(rest.substr(end));
    if (word.empty()) return Invalid("a number or a dim belongs at %s", here);
    if (scanner_.Take('(')) return Function(word);
    if (IsDimName(word)) {
      if (!dims_) return Invalid("%s is not a number, and only a plan has dims", word);
      TW_ASSIGN_OR_RETURN(const int64_t size, dims_(word));
      return Quantity{size};
    }
    TW_ASSIGN_OR_RETURN(const Number number, ParseNumber("a part", word));
    if (const std::optional<absl::int128> whole = number.ToInteger()) return Quantity{*whole};
    return Quantity{.real = number.ToDouble()};
  }

  // The opening parenthesis has been taken.
  QuantityOr Function(std::string_view name) {
    if (name != "cdiv" && name != "min" && name != "max")
      return Invalid("function %s is unknown; use cdiv, min or max", Quote(name));
    TW_ASSIGN_OR_RETURN(Quantity result, Sum());
    size_t count = 1;
    for (; scanner_.Take(','); ++count) {
      TW_ASSIGN_OR_RETURN(const Quantity next, Sum());
      if (name == "cdiv") {
        TW_ASSIGN_OR_RETURN(result, FloorDivide(result.Negated(), next));
        result = result.Negated();
      } else if (name == "min" ? IsLess(next, result) : IsLess(result, next)) {
        result = next;
      }
    }
    TW_RETURN_IF_ERROR(Close());
    if (count == 2 || (count > 2 && name != "cdiv")) return result;
    return Invalid("%s takes two values%s", name, name == "cdiv" ? "" : " or more");
  }

  Scanner scanner_;
  const DimLookup& dims_;
  size_t depth_ = 0;
};

// Whether text that is no number was meant as an expression, and deserves an error about one.
bool LooksLikeExpression(std::string_view text, const DimLookup& dims) {
  text = Trim(text);
  return text.find_first_of("+-*/%(", 1) != std::string_view::npos || text.starts_with('(') ||
         (text.starts_with('-') && text.size() > 1) || (text.starts_with('+') && text.size() > 1) ||
         (dims && IsDimName(text));
}

QuantityOr EvaluateText(std::string_view field, std::string_view text, const DimLookup& dims) {
  const DefaultFloatEnvironment environment;
  QuantityOr value = text.size() > kMaxExpressionBytes
                         ? Invalid("it is longer than %d bytes", kMaxExpressionBytes)
                         : Evaluator(text, dims).Whole();
  if (value.ok()) return value;
  return Annotate(value.status(), FormatText("%s is %s", field, Quote(Trim(text))));
}

Number ToNumber(const Quantity& value) {
  const DefaultFloatEnvironment environment;
  return value.real || value.bottom != 1 ? Number(value.ToDouble()) : Number(value.top);
}

}  // namespace

bool IsDimName(std::string_view name) {
  constexpr std::string_view kTaken[] = {"inf",   "infinity", "nan",    "true",
                                         "false", "none",     "newaxis"};
  return !name.empty() && !absl::ascii_isdigit(static_cast<unsigned char>(name[0])) &&
         std::ranges::all_of(name, IsWordCharacter) &&
         std::ranges::none_of(kTaken, [&](std::string_view word) { return SameName(word, name); });
}

absl::StatusOr<Number> Evaluate(std::string_view field, std::string_view text,
                                const DimLookup& dims) {
  absl::StatusOr<Number> number = ParseNumber(field, text);
  if (number.ok() || !LooksLikeExpression(text, dims)) return number;
  TW_ASSIGN_OR_RETURN(const Quantity value, EvaluateText(field, text, dims));
  return ToNumber(value);
}

absl::StatusOr<int64_t> EvaluateWhole(std::string_view field, std::string_view text,
                                      const DimLookup& dims) {
  absl::StatusOr<int64_t> plain = ParseInt64(field, text);
  if (plain.ok() || ParseNumber(field, text).ok() || !LooksLikeExpression(text, dims)) return plain;
  TW_ASSIGN_OR_RETURN(const Quantity value, EvaluateText(field, text, dims));
  const Number number = ToNumber(value);
  const std::optional<absl::int128> whole = number.ToInteger();
  // From 2^53 on, every float64 looks whole.
  const bool exact = value.real ? std::abs(*value.real) < 0x1p53 : value.bottom == 1;
  if (whole && exact && *whole >= INT64_MIN && *whole <= INT64_MAX)
    return static_cast<int64_t>(*whole);
  return Invalid(
      "%s is %s, which comes to %s; it must be whole and below 2^63 (// and cdiv round)", field,
      Quote(Trim(text)),
      value.bottom == 1 ? number.ToString() : FormatText("%d/%d", value.top, value.bottom));
}

}  // namespace tensorwell::internal
