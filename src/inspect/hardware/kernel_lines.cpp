#include "inspect/hardware/kernel_lines.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace paceline::inspect {

std::string pci_address_in(std::string_view text) {
  constexpr std::string_view kShape = "0000:00:00";
  const auto fits = [](unsigned char found, char wanted) {
    return wanted == ':' ? found == ':' : std::isxdigit(found) != 0;
  };
  const auto found = std::ranges::search(text, kShape, fits);
  return lowercase(std::string_view(found.begin(), found.end()));
}

std::optional<XidLine> parse_xid(std::string_view line) {
  constexpr std::size_t npos = std::string_view::npos;
  constexpr std::int64_t kHighestCode = 999'999;
  constexpr std::string_view kName = ", name=";
  const std::size_t of_gpu = line.find("NVRM: Xid (");
  const std::size_t start = of_gpu != npos ? of_gpu : line.find("SXid (");
  const std::size_t close = line.find("): ", start);
  if (close == npos) return std::nullopt;
  const std::string_view rest = line.substr(close + 3);
  const auto code = parse_integer(trim(rest.substr(0, rest.find(','))));
  if (!code || *code <= 0 || *code > kHighestCode) return std::nullopt;

  XidLine xid{.is_switch = of_gpu == npos,
              .code = static_cast<int>(*code),
              .address = pci_address_in(line.substr(start, close - start))};
  if (const std::size_t name = rest.find(kName); name != npos) {
    const std::string_view process = split(rest.substr(name + kName.size()), ',').front();
    if (!process.starts_with('<')) xid.process = process;
  }
  if (contains_any(rest, {" Non-fatal", " Nonfatal"})) {
    xid.is_fatal = false;
  } else if (contains_any(rest, {" Fatal"})) {
    xid.is_fatal = true;
  }
  return xid;
}

}  // namespace paceline::inspect
