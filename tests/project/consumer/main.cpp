#include <cofab/cofab.hpp>

#include <cstdio>

cofab::task<int> app(cofab::comm world) {
  constexpr cofab::tag greeting{7};
  const int next = (world.rank() + 1) % world.size();
  int heard = -1;
  co_await cofab::when_all(world.send(next, greeting, world.rank()),
                           world.recv(cofab::any_source, greeting, heard));
  std::printf("rank %d heard %d\n", world.rank(), heard);
  co_return 0;
}

int main() { return cofab::run(app); }
