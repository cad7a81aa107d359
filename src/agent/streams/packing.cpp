#include "agent/streams/packing.h"

#define ZLIB_CONST
#include <zlib.h>

#include <map>

#include "agent/containers/payload.h"
#include "agent/streams/channel.h"
#include "base/errors.h"
#include "base/json.h"
#include "trace/live/live.h"

namespace paceline::agent {
namespace {

/// This asks zlib for its largest window, and for gzip's header and checksum.
constexpr int kGzipWindowBits = MAX_WBITS + 16;

void aim(z_stream& stream, std::string_view from, std::string& to) {
  stream.next_in = reinterpret_cast<const Bytef*>(from.data());
  stream.avail_in = static_cast<uInt>(from.size());
  stream.next_out = reinterpret_cast<Bytef*>(to.data());
  stream.avail_out = static_cast<uInt>(to.size());
}

std::string gunzipped(std::string_view packed, std::size_t size) {
  z_stream stream{};
  std::string bytes(size, '\0');
  aim(stream, packed, bytes);
  const bool is_whole = inflateInit2(&stream, kGzipWindowBits) == Z_OK &&
                        inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.total_out == size;
  inflateEnd(&stream);
  if (!is_whole) throw RunError("one of Paceline's helpers was damaged on its way");
  return bytes;
}

}  // namespace

std::string gzipped(std::string_view bytes) {
  // Higher levels take twice as long, and save a twentieth.
  constexpr int kLevel = 4;
  z_stream stream{};
  deflateInit2(&stream, kLevel, Z_DEFLATED, kGzipWindowBits, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  aim(stream, bytes, packed);
  const bool is_whole = deflate(&stream, Z_FINISH) == Z_STREAM_END;
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  if (!is_whole) throw RunError("cannot compress Paceline's helpers");
  return packed;
}

std::string pack(const fs::path& folder, const std::string& sent) {
  std::map<std::string, std::string> names_by_content = {{read_file(folder / sent), sent}};
  std::string stream;
  for (const fs::path& path : trace::files_in(folder)) {
    const std::string name = path.lexically_relative(folder);
    if (name == sent) continue;
    const auto [first, is_new] = names_by_content.emplace(read_file(path), name);
    if (!is_new) {
      stream += to_json(Value::map({{"file", name}, {"same_as", first->second}})) + "\n";
      continue;
    }
    const std::string packed = gzipped(first->first);
    stream += to_json(Value::map({{"file", name}, {"size", first->first.size()}, {"packed", packed.size()}}));
    stream.append("\n").append(packed);
  }
  return stream.append(kEndOfPack);
}

void unpack(const fs::path& folder, int input, int output) {
  constexpr auto kForAll = static_cast<fs::perms>(0755);
  send_message(output, Value::map());
  while (const auto line = read_line(input)) {
    const Value header = parse_json(*line, "the payload");
    if (header.find("file") == nullptr) return send_message(output, header);
    const fs::path path = folder / header["file"].text();
    make_directories(path.parent_path());
    // An earlier try may have left a link to the running agent here.
    fs::remove(path);
    if (const Value* twin = header.find("same_as")) {
      link_or_copy(folder / twin->text(), path);
      continue;
    }
    const auto packed = read_bytes(input, header["packed"].integer());
    if (!packed) break;
    write_all(open_to_write(path).get(), gunzipped(*packed, header["size"].integer()), path);
    fs::permissions(path, kForAll);
  }
  throw RunError("the stream ended before all files had come");
}

}  // namespace paceline::agent
