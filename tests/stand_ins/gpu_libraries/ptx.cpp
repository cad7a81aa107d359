#include "ptx.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <sstream>

#include "streams.h"

namespace stand_in {
namespace {

std::vector<std::string> words_of(std::string line) {
  const auto is_mark = [](char c) { return std::strchr(",;[]{}()", c) != nullptr; };
  std::ranges::replace_if(line, is_mark, ' ');
  std::istringstream stream(line);
  std::vector<std::string> words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

std::uint32_t bits_of(float number) { return std::bit_cast<std::uint32_t>(number); }
float float_of(std::uint64_t bits) { return std::bit_cast<float>(static_cast<std::uint32_t>(bits)); }

std::uint64_t calculate(std::string_view name, std::uint64_t a, std::uint64_t b, std::uint64_t c) {
  constexpr std::uint64_t kWord = 0xFFFFFFFF;
  if (name == "fma.rn.f32") return bits_of(std::fma(float_of(a), float_of(b), float_of(c)));
  if (name == "xor.b32") return a ^ b;
  if (name == "or.b32") return a | b;
  if (name == "and.b32") return a & b;
  if (name == "not.b32") return ~a & kWord;
  if (name == "add.u32") return (a + b) & kWord;
  if (name == "sub.u32") return (a - b) & kWord;
  if (name == "mad.lo.u32") return (a * b + c) & kWord;
  if (name == "mul.wide.u32") return a * b;
  if (name == "add.u64") return a + b;
  if (name == "setp.ne.u32") return a != b ? 1 : 0;
  if (name == "selp.u32") return c != 0 ? a : b;
  if (name == "add.rn.f32") return bits_of(float_of(a) + float_of(b));
  if (name == "cvt.rn.f32.u32") return bits_of(static_cast<float>(a));
  if (name.starts_with("mov.") || name.starts_with("ld.param.") || name == "cvta.to.global.u64") return a;
  refuse("an unknown PTX instruction");
}

}  // namespace

PtxKernel::PtxKernel(const std::string& module, const std::string& name) {
  const std::size_t start = module.find(".entry " + name + "(");
  if (start == std::string::npos) refuse("the module has no such kernel");
  register_of("%tid.x");
  register_of("%ctaid.x");
  std::istringstream lines(module.substr(start, module.find("\n}", start) - start));
  for (std::string line; std::getline(lines, line);) {
    std::vector<std::string> words = words_of(line);
    if (words.empty() || words[0] == ".reg") continue;
    if (words[0] == ".entry") {
      for (std::size_t at = 2; at + 2 < words.size(); at += 3)
        parameters_.emplace_back(register_of(words[at + 2]), words[at + 1] == ".u64" ? 8 : 4);
    } else if (words[0].ends_with(':')) {
      words[0].pop_back();
      const int label = register_of(words[0]);
      initial_[label] = program_.size();
    } else {
      Instruction& instruction = program_.emplace_back();
      const bool is_guarded = words[0].starts_with('@');
      if (is_guarded) instruction.guard = register_of(words[0].substr(1));
      instruction.name = words[is_guarded ? 1 : 0];
      for (std::size_t at = is_guarded ? 2 : 1; at < words.size(); ++at)
        instruction.operands.push_back(register_of(words[at]));
    }
  }
}

int PtxKernel::register_of(const std::string& word) {
  const auto [known, is_new] = names_.emplace(word, initial_.size());
  if (!is_new) return known->second;
  // A register that is read before it is written holds rubbish.
  std::uint64_t value = 0xDEADBEEF;
  if (word[0] == '-' || (word[0] >= '0' && word[0] <= '9'))
    value = word.find('.') != std::string::npos ? bits_of(std::stof(word)) : std::stoull(word, nullptr, 0);
  initial_.push_back(value);
  return known->second;
}

void PtxKernel::execute(const Instruction& instruction, Registers& registers) {
  const std::vector<int>& operands = instruction.operands;
  const bool stores = instruction.name.starts_with("st.global.");
  if (!stores && !instruction.name.starts_with("ld.global.")) {
    const auto source = [&](std::size_t at) { return at < operands.size() ? registers[operands[at]] : 0; };
    registers[operands[0]] = calculate(instruction.name, source(1), source(2), source(3));
    return;
  }
  const std::size_t words = operands.size() - 1;
  const std::uint64_t address = registers[stores ? operands.front() : operands.back()];
  if (address % (4 * words) != 0) refuse("a misaligned access");
  char* bytes = device_bytes(std::bit_cast<void*>(address), 4 * words);
  for (std::size_t word = 0; word < words; ++word) {
    if (stores) {
      std::memcpy(bytes + 4 * word, &registers[operands[word + 1]], 4);
    } else {
      registers[operands[word]] = 0;
      std::memcpy(&registers[operands[word]], bytes + 4 * word, 4);
    }
  }
}

void PtxKernel::run(unsigned block, unsigned thread, void** arguments) const {
  Registers registers = initial_;
  registers[0] = thread;
  registers[1] = block;
  for (std::size_t at = 0; at < parameters_.size(); ++at) {
    const auto [index, bytes] = parameters_[at];
    registers[index] = 0;
    std::memcpy(&registers[index], arguments[at], bytes);
  }
  for (std::size_t next = 0; program_.at(next).name != "ret";) {
    const Instruction& instruction = program_[next++];
    if (instruction.guard >= 0 && registers[instruction.guard] == 0) continue;
    if (instruction.name == "bra") {
      next = registers[instruction.operands[0]];
    } else {
      execute(instruction, registers);
    }
  }
}

}  // namespace stand_in
