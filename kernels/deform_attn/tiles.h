// How the tiled kernels share out rows. A block takes a tile: queries of one batch item and head
// that are likely to sample the same pixels, which it then finds in its cache or adds to only once.
#ifndef KM_DEFORM_ATTN_TILES_H
#define KM_DEFORM_ATTN_TILES_H

#include <initializer_list>

#include "../common/divisor.h"
#include "../common/gpu.h"
#include "../common/pack.h"
#include "arguments.h"
#include "sampling.h"

namespace km::deform_attn {

// Channels are taken in slices of this many: in f32, one cache line of a pixel.
constexpr int kSliceChannels = 32;
constexpr int kFewestTileRows = 32;
// A pixel's index shares a word with nine other bits.
constexpr int64_t kMostTiledPositions = int64_t{1} << 23;

// The lanes that hold a slice between them, at 16 bytes each.
template <typename T>
constexpr int kTeamLanes = kSliceChannels / Pack<T>::kSize;
template <typename T>
using Team = Lanes<kTeamLanes<T>>;

inline int64_t divide_up(int64_t x, int64_t y) { return (x + y - 1) / y; }

// Whether the tiled kernels can do the work, given the other arrays that they access in packs.
// They count within a row or a map in 32 bits, and address the arrays in 64.
inline bool fits_tiles(const Inputs& in, std::initializer_list<const void*> arrays) {
  constexpr int64_t kMostCount = int64_t{1} << 30;
  constexpr int64_t kMostSlices = 65535;  // A grid's second dimension.
  const int64_t channel_bytes = in.channels * static_cast<int64_t>(dtype_bytes(in.value_dtype));
  for (const void* array : arrays) {
    if (!is_aligned(array, kWidestAccess)) return false;
  }
  return sample_count(in) > 0 && value_count(in) > 0 && channel_bytes % kWidestAccess == 0 &&
         is_aligned(in.value, kWidestAccess) && is_aligned(in.sampling_locations, kWidestAccess) &&
         in.positions < kMostTiledPositions && in.levels * in.points <= kMostCount &&
         in.heads * channel_bytes <= kMostCount && in.channels <= kMostSlices * kSliceChannels &&
         in.batch * in.heads * divide_up(in.queries, kFewestTileRows) <= kMaxBlocks;
}

KM_INLINE int row_samples(const Inputs& in) { return static_cast<int>(in.levels * in.points); }

// The elements from one pixel to the next in `value`, and from one query to the next in the output.
KM_INLINE int pixel_stride(const Inputs& in) { return static_cast<int>(in.heads * in.channels); }

// The query at `place` in the order of work. With as many queries as positions, as in an encoder,
// query i is taken to look near pixel i. Each level is then walked in bands, column by column, so
// that a tile is a patch of the map and not a line. Whatever the levels are this is a permutation,
// so a wrong guess costs only time.
KM_INLINE int query_at(const Inputs& in, int place) {
  constexpr int kBandHeight = 12;
  if (in.queries != in.positions) return place;
  int first = 0;
  for (int64_t l = 0; l < in.levels; ++l) {
    const Level level = level_at(in, l);
    if (!is_well_formed({level.height, level.width, first}, in.queries)) break;
    const int height = static_cast<int>(level.height);
    const int width = static_cast<int>(level.width);
    if (place - first < height * width) {
      const int top = (place - first) / (kBandHeight * width) * kBandHeight;
      const int band_height = height - top < kBandHeight ? height - top : kBandHeight;
      const int in_band = place - first - top * width;
      return first + (top + in_band % band_height) * width + in_band / band_height;
    }
    first += height * width;
  }
  return place;
}

// One head of one batch item.
struct Head {
  int64_t item;
  int64_t index;

  KM_INLINE int64_t row(const Inputs& in, int query) const {
    return (item * in.queries + query) * in.heads + index;
  }

  // The index in `value` of its channel 0 at position 0.
  KM_INLINE int64_t origin(const Inputs& in) const {
    return (item * in.positions * in.heads + index) * in.channels;
  }
};

struct Tile {
  Head head;
  int first_place;
  int rows;

  // Query 0 for a slot beyond the tile's end.
  KM_INLINE int query(const Inputs& in, int slot) const {
    return slot < rows ? query_at(in, first_place + slot) : 0;
  }
};

class Tiling {
 public:
  // Tiles are of one size, so that a few blocks finish together.
  Tiling(const Inputs& in, int most_rows)
      : heads_(in.heads),
        tiles_(divide_up(in.queries, most_rows)),
        rows_(static_cast<int>(divide_up(in.queries, divide_up(in.queries, most_rows)))),
        blocks_(static_cast<unsigned>(in.batch * in.heads * divide_up(in.queries, most_rows))) {}

  unsigned blocks() const { return blocks_; }

  // Blocks that run together take the same head, whose pixels then stay in the L2 cache.
  KM_INLINE Tile of_block(const Inputs& in) const {
    const auto by_tile = tiles_.divide(blockIdx.x);
    const auto by_head = heads_.divide(by_tile.quotient);
    const int first_place = static_cast<int>(by_tile.remainder) * rows_;
    const int left = static_cast<int>(in.queries) - first_place;
    return {{by_head.quotient, by_head.remainder}, first_place, left < rows_ ? left : rows_};
  }

 private:
  Divisor<uint32_t> heads_;
  Divisor<uint32_t> tiles_;
  int rows_;
  unsigned blocks_;
};

inline unsigned slice_count(const Inputs& in) {
  return static_cast<unsigned>(divide_up(in.channels, kSliceChannels));
}

}  // namespace km::deform_attn

#endif
