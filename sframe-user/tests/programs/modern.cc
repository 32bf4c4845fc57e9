// Never run: it makes a compiler mangle much of the standard library, and C++20.
#include <algorithm>
#include <chrono>
#include <concepts>
#include <coroutine>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <regex>
#include <span>
#include <sstream>
#include <string>
#include <tuple>
#include <unordered_map>
#include <variant>
#include <vector>
template <std::integral T> T twice(T t) requires (sizeof(T) > 1) { return t + t; }
template <auto V> auto constant() { return V; }
template <class... A> auto sum(A... a) -> decltype((a + ...)) { return (a + ...); }
struct P { int x, y; auto operator<=>(const P&) const = default; };
template <P p> int at() { return p.x; }
struct Task { struct promise_type { Task get_return_object(){return {};} std::suspend_never initial_suspend(){return {};} std::suspend_never final_suspend() noexcept {return {};} void return_void(){} void unhandled_exception(){} }; };
Task co() { co_await std::suspend_never{}; }
int main() {
  std::vector<int> v(10); std::fill(v.begin(), v.end(), 3); std::ranges::sort(v);
  int a=1,b=2; std::swap(a,b); auto s=std::make_shared<std::string>("x"); auto u=std::make_unique<P>();
  std::map<std::string,std::vector<P>> m; m["a"].emplace_back(P{1,2}); std::sort(m["a"].begin(), m["a"].end());
  std::unordered_map<int,std::function<int(int)>> h; h.emplace(1,[&](auto x){return x+a;});
  std::variant<int,std::string,P> w="s"; std::visit([]<class T>(T&& t){}, w);
  std::optional<std::tuple<int,char,std::string>> o{{1,'c',"s"}}; std::apply([](auto&&... x){}, *o);
  std::regex r("a*"); std::regex_match("aa", r); std::async([]{return 1;}).get();
  for (int x : v | std::views::filter([](int x){return x>1;}) | std::views::transform([](auto x){return x*2;}) | std::views::take(3)) a+=x;
  std::span<int> sp(v); std::ostringstream os; os << std::chrono::duration_cast<std::chrono::seconds>(std::chrono::milliseconds(5)).count();
  co(); return twice(a)+constant<3>()+sum(1,2L)+at<P{1,2}>()+sp.size();
}
