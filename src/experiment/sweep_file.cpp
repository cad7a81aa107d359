#include "experiment/search.h"

namespace paceline {

const std::string& name_of(Search::Method method) {
  static const std::vector<std::string> names = {"grid", "random", "adaptive"};
  return names[static_cast<std::size_t>(method)];
}

}  // namespace paceline
