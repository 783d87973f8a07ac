#include <cofab/group.hpp>

#include <algorithm>

namespace cofab {

group::group(std::span<const int> ranks) {
  if (ranks.size() <= few_.size()) {
    for (const int rank : ranks) {
      add(rank);
    }
    return;
  }
  std::vector<int> sorted(ranks.begin(), ranks.end());
  std::ranges::sort(sorted);
  sorted.erase(std::ranges::unique(sorted).begin(), sorted.end());
  size_ = sorted.size();
  many_ = std::make_shared<const std::vector<int>>(std::move(sorted));
}

bool group::contains(int rank) const noexcept { return std::binary_search(begin(), end(), rank); }

void group::add(destination member) {
  if (member.mode == detail::addressing::no_peer || contains(member.rank)) {
    return;
  }
  if (many_ || size_ == few_.size()) {
    std::vector<int> all(begin(), end());
    all.push_back(member.rank);
    *this = group(all);
    return;
  }
  std::size_t place = size_++;
  for (; place != 0 && few_[place - 1] > member.rank; --place) {
    few_[place] = few_[place - 1];
  }
  few_[place] = member.rank;
}

}  // namespace cofab
