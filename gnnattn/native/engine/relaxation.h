// The FF heuristic (Hoffmann and Nebel, 2001) on additive costs, and the first actions of a relaxed plan for a goal.
#pragma once

#include "links.h"
#include "radix_heap.h"

namespace engine {

class Relaxation {
 public:
  static constexpr Id kUnreached = std::numeric_limits<Id>::max();
  static constexpr Id kUnit = 16;  // The weight of an action of the usual cost. A bridge weighs 1.

  // A goal is named by its place among the distinct facts of `given.goal`. An action's weight is in part the same for
  // all, and for `cost_share` its cost over the mean, much as LAMA adds one to costs (Richter and Westphal, 2010).
  // Costs are those in the state `start`.
  Relaxation(Engine& engine, Id start, Operators given, double cost_share, Watch& watch)
      : engine_(engine),
        operators_(std::move(given)),
        num_atoms_(engine.atoms().size()),
        facts_(keep_relevant(operators_, watch)),
        num_goals_(static_cast<Id>(operators_.goal.size())),
        users_(operators_.preconditions.transposed(size())),
        achievers_(operators_.effects.transposed(size())),
        numbers_(operators_.num_facts, kNone),
        costs_(size(), kUnreached),
        test_of_(size(), kNone),
        planned_(facts_.size()) {
    for (Id fact = 0; fact < size(); ++fact) numbers_[facts_[fact]] = fact;
    for (size_t i = 0; i < operators_.tests.size(); ++i) test_of_[operators_.tests[i].fact] = static_cast<Id>(i);
    double total = 0, count = 0;
    for (Id action : operators_.actions) {
      if (action != kNone) total += engine.cost(start, action, watch), ++count;
    }
    for (Id op = 0; op < operators_.size(); ++op) {
      const Id action = operators_.actions[op];
      const double relative =
          action != kNone && total > 0 && std::isfinite(total) ? engine.cost(start, action, watch) * count / total : 1;
      const Id weight = action == kNone ? 1 : weight_of(1 + cost_share * (relative - 1));
      untouched_.push_back({operators_.preconditions[op].size(), weight});
      if (!untouched_.back().missing) unconditional_.push_back(op);
    }
    order_causally(watch);
    find_refills(watch);
  }

  Relaxation(const Relaxation&) = delete;

  Id size() const { return static_cast<Id>(facts_.size()); }
  Id num_goals() const { return num_goals_; }
  size_t num_operators() const { return operators_.actions.size(); }
  double cost(Id goal) const { return static_cast<double>(costs_[goal]) / kUnit; }

  // Sets the costs from this state, with kUndoing more for an action that undoes a goal, if any may. Returns the weight
  // of a relaxed plan, in actions. With `goals_only`, it leaves out the facts that are dearer than every goal.
  // No operator may threaten the link that is `kept`.
  double evaluate(Id state, bool may_undo, bool goals_only, Watch& watch, std::optional<Link> kept = {}) {
    enter(state, watch);
    queue_.clear();
    std::vector<Id> supporters(facts_.size(), kNone);
    progress_ = untouched_;
    if (kept) {
      for (Id op : users_[kept->fact]) progress_[op].missing += links_.threatens(op, *kept);
    }
    for (Id fact = 0; fact < size(); ++fact) costs_[fact] = truth_[fact] ? 0 : kUnreached;
    for (Id goal = 0; goal < num_goals_; ++goal) {
      if (!truth_[goal]) continue;
      for (Id op : achievers_[numbers_[opposite(facts_[goal])]]) {
        progress_[op].cost = weight(op) + kUndoing;
        progress_[op].missing += !may_undo;
      }
    }
    const auto fire = [&](Id op) {
      const Id cost = progress_[op].cost;
      for (Id fact : operators_.effects[op]) {
        if (cost < costs_[fact]) queue_.push({cost, fact}), costs_[fact] = cost, supporters[fact] = op;
      }
    };
    Id goals_left = num_goals_;
    const auto reach = [&](Id fact, Id cost) {
      goals_left -= fact < num_goals_;
      watch.tick(1 + users_[fact].size());
      for (Id op : users_[fact]) {
        progress_[op].cost = std::min(progress_[op].cost + cost, kDearest);
        if (!--progress_[op].missing) fire(op);
      }
    };
    for (Id op : unconditional_) {
      if (!progress_[op].missing) fire(op);
    }
    for (Id fact = 0; fact < size(); ++fact) {
      if (truth_[fact]) reach(fact, 0);
    }
    while (!queue_.empty() && (goals_left || !goals_only)) {
      const auto [cost, fact] = queue_.pop();
      if (cost == costs_[fact]) reach(fact, cost);
    }
    std::vector<Id> open(num_goals_);
    std::iota(open.begin(), open.end(), 0);
    double length = 0;
    planned_.assign(facts_.size(), false);
    while (!open.empty()) {
      const Id fact = open.back(), op = supporters[fact];
      open.pop_back();
      planned_[fact] = true;
      if (costs_[fact] == kUnreached) return INFINITY;
      if (op == kNone || std::exchange(progress_[op].missing, 1)) continue;
      length += weight(op);
      open.insert(open.end(), operators_.preconditions[op].begin(), operators_.preconditions[op].end());
    }
    return length / kUnit;
  }

  void enter(Id state, Watch& watch) {
    const std::pair<Id, Key> wanted{state, engine_.states().key(state)};
    if (entered_ == wanted) return;
    entered_.first = kNone;
    truth_.resize(facts_.size());
    for (Id fact = 0; fact < size(); ++fact) truth_[fact] = facts_[fact] % 2 && facts_[fact] < 2 * num_atoms_;
    const auto hold = [&](Id atom) {
      if (atom >= num_atoms_) return;
      for (bool positive : {true, false}) {
        if (const Id fact = numbers_[fact_of(atom, positive)]; fact != kNone) truth_[fact] = positive;
      }
    };
    if (engine_.has_rules()) {
      engine_.enter(state, watch, kForGoal);
      for (Id atom : engine_.world.fluents.held()) hold(atom);
    } else {
      engine_.load(state);
      engine_.states().atoms(state).for_each(hold);
    }
    for (const Operators::Tested& tested : operators_.tests) enter_test(tested);
    for (Id fact : operators_.failures) {
      for (Id op : achievers_[fact]) truth_[fact] |= truth_[*operators_.preconditions[op].begin()];
    }
    entered_ = wanted;
  }

  bool holds(Id goal) const { return truth_[goal]; }

  // Regresses from a false goal through the cheapest achievers, and appends the actions that apply in `state`, which
  // must be entered, where that ends. The costs may be those of an earlier state: where they lead nowhere, nothing is
  // appended. Returns whether the actions are ones that bring numeric subgoals nearer.
  //
  // `subgoals` starts with the goal, and gets the facts that the regression passes. If it has more at first, the
  // regression goes on from the last one before any that holds, and so stays with a subgoal until that is achieved.
  //
  // `with_links` first brings a thing to where an operator moves it from, and notes threats to its stay there.
  bool first_steps(Id state, std::vector<Id>& subgoals, bool refills, bool with_links, std::vector<int64_t>& actions,
                   Watch& watch) {
    links_.begin_regression();
    const auto is_true = [&](Id fact) { return truth_[fact]; };
    subgoals.erase(std::find_if(subgoals.begin(), subgoals.end(), is_true), subgoals.end());
    const size_t before = actions.size();
    for (int64_t bound = int64_t{kDearest} + 1; !subgoals.empty();) {
      const Id fact = subgoals.back();
      if (is_test(fact) && add_nearer_steps(state, subgoals, {fact}, actions, watch)) return true;
      const auto [best, missing] = add_cheapest_achievers(subgoals, bound, actions, watch);
      const Id source = with_links && best != kNone ? links_.source_of(best, fact) : kNone;
      if (best != kNone) links_.check(best);
      if (source != kNone && truth_[source]) links_.add({source, best});
      if (actions.size() > before && refills) add_refills(best, actions, watch);
      if (actions.size() > before || !missing) return false;
      bound = missing;
      Id urgent = kNone;
      std::vector<Id> tests;
      for (Id need : operators_.preconditions[best]) {
        if (!truth_[need] && (urgent == kNone || urgency(need) > urgency(urgent))) urgent = need;
        if (is_test(need)) tests.push_back(need);
      }
      if (source != kNone && !truth_[source]) urgent = source;
      subgoals.push_back(urgent);
      const bool is_joint = tests.size() > 1 && is_test(urgent);
      if (is_joint && add_nearer_steps(state, subgoals, tests, actions, watch)) return true;
    }
    return false;
  }

  bool has_threat() const { return links_.threatened().has_value(); }

  // Sets the costs again, with the threatened link kept. Returns whether its operator is then still in reach.
  bool protect(Id state, Watch& watch) {
    const Link link = links_.threatened().value();
    evaluate(state, true, false, watch, link);
    const Lists::Range needs = operators_.preconditions[link.op];
    return std::none_of(needs.begin(), needs.end(), [&](Id need) { return costs_[need] == kUnreached; });
  }

  // Makes that operator the last resort of all later relaxed plans. Returns whether it was not so before.
  bool avoid() {
    Id& cost = untouched_[links_.threatened().value().op].cost;
    return std::exchange(cost, std::max(cost, kLastResort)) < kLastResort;
  }

 private:
  static constexpr Id kDearest = 1 << 29, kLastResort = 1 << 20, kUndoing = 30 * kUnit;
  struct Progress {
    Id missing, cost;
  };

  bool is_test(Id fact) const { return test_of_[fact] != kNone; }

  // Finds the cheapest achiever of the last subgoal whose false preconditions cost less than `bound`, and returns it
  // with that cost. Of equally cheap ones, it takes those that add the most facts of the relaxed plan, and appends
  // those of them that apply.
  std::pair<Id, int64_t> add_cheapest_achievers(const std::vector<Id>& subgoals, int64_t bound,
                                                std::vector<int64_t>& actions, Watch& watch) const {
    const size_t before = actions.size();
    std::pair<Id, int64_t> best{kNone, 0};
    std::pair<int64_t, Id> least{std::numeric_limits<int64_t>::max(), 0};
    for (Id op : achievers_[subgoals.back()]) {
      int64_t missing = 0;
      for (Id need : operators_.preconditions[op]) missing += truth_[need] ? 0 : costs_[need] ? costs_[need] : kUnit;
      if (missing >= bound || missing + weight(op) > least.first || is_barred(op)) continue;
      std::pair<int64_t, Id> rank{missing + weight(op), 0};
      bool undoes = uses_up_a_subgoal(op, subgoals);
      for (Id effect : operators_.effects[op]) {
        undoes |= undoes_goal(effect);
        rank.second -= planned_[effect] && !truth_[effect];
      }
      if (undoes) rank.first += kUndoing;
      if (rank < least) {
        least = rank;
        best = {op, missing};
        actions.resize(before);
      }
      if (rank == least && !missing && operators_.actions[op] != kNone) actions.push_back(operators_.actions[op]);
    }
    watch.tick(1 + achievers_[subgoals.back()].size());
    return best;
  }

  // Whether an operator needs some of a stock that an earlier subgoal is to raise.
  bool uses_up_a_subgoal(Id op, const std::vector<Id>& subgoals) const {
    for (Id need : operators_.preconditions[op]) {
      if (!is_test(need)) continue;
      const auto changes = refilling_changes_.find(need);
      if (changes == refilling_changes_.end()) continue;
      const auto earlier = subgoals.end() - 1;
      if (std::find_first_of(subgoals.begin(), earlier, changes->second.begin(), changes->second.end()) != earlier) {
        return true;
      }
    }
    return false;
  }

  // How far some tests are from holding in a state, in sum.
  double gap(Id state, const std::vector<Id>& tests) {
    constexpr double kLeast = 1e-3;  // A strict comparison of equal numbers is false too.
    engine_.load(state);
    double total = 0;
    for (Id fact : tests) {
      const GroundTest& test = operators_.tests[test_of_[fact]].test;
      const Comparison comparison = test.compare(engine_.world.values, stack_);
      if (comparison.holds() != test.positive) total += kLeast + std::abs(comparison.difference.to_double());
    }
    return total;
  }

  // Appends the actions after which `tests` and the tests among the subgoals are nearer to holding, in sum. Their real
  // successors are measured, so an amount may depend on the state, and a step may help one test and hurt another.
  bool add_nearer_steps(Id state, const std::vector<Id>& subgoals, std::vector<Id> tests, std::vector<int64_t>& actions,
                        Watch& watch) {
    std::vector<Id> candidates;
    for (Id fact : tests) {
      if (truth_[fact]) continue;
      for (const Operators::Push& push : operators_.tests[test_of_[fact]].pushes) {
        if (is_barred(push.op)) continue;
        const Lists::Range changing = achievers_[*operators_.preconditions[push.op].begin()];
        watch.tick(changing.size());
        std::copy_if(changing.begin(), changing.end(), std::back_inserter(candidates), [&](Id op) {
          const Lists::Range effects = operators_.effects[op];
          return applies(op) && std::none_of(effects.begin(), effects.end(), [&](Id e) { return undoes_goal(e); });
        });
      }
    }
    if (candidates.empty()) return false;
    std::sort(candidates.begin(), candidates.end());
    candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
    std::copy_if(subgoals.begin(), subgoals.end() - 1, std::back_inserter(tests), [&](Id f) { return is_test(f); });
    const double now = gap(state, tests);
    const size_t before = actions.size();
    for (Id op : candidates) {
      const Id action = operators_.actions[op];
      if (!engine_.is_applicable(state, action, watch)) continue;
      if (gap(engine_.successor(state, action, watch), tests) < now) actions.push_back(action);
    }
    return actions.size() > before;
  }

  bool applies(Id op) const {
    const Lists::Range needs = operators_.preconditions[op];
    return std::all_of(needs.begin(), needs.end(), [&](Id fact) { return truth_[fact]; });
  }

  static Id weight_of(double actions) { return static_cast<Id>(std::clamp(std::round(kUnit * actions), 1.0, 1e8)); }
  Id weight(Id op) const { return untouched_[op].cost; }
  bool is_barred(Id op) const { return untouched_[op].missing > operators_.preconditions[op].size(); }

  // A push weighs as much as the repeats of its action, and is barred if it goes the wrong way.
  void enter_test(const Operators::Tested& tested) {
    const Comparison comparison = tested.test.compare(engine_.world.values, stack_);
    if ((truth_[tested.fact] = comparison.holds() == tested.test.positive)) return;
    const int wanted = tested.test.wanted_change(comparison.difference);
    const double distance = std::abs(comparison.difference.to_double());
    for (const Operators::Push& push : tested.pushes) {
      const double repeats = std::ceil(distance / push.rate) - 1;
      untouched_[push.op] = {1 + (wanted * push.direction < 0), weight_of(std::isfinite(repeats) ? repeats : 0)};
    }
  }

  bool changes_atoms(Id op) const {
    if (operators_.actions[op] == kNone) return false;
    const Schema& schema = engine_.schema_of(operators_.actions[op]);
    return !(schema.always.adds.empty() && schema.always.deletes.empty() && schema.conditional.empty());
  }

  // A test's refills are the operators that push it further from failing, and change no atom.
  void find_refills(Watch& watch) {
    for (const Operators::Tested& tested : operators_.tests) {
      for (const Operators::Push& push : tested.pushes) {
        if (push.direction * tested.test.wanted_change(Number(0)) <= 0) continue;
        const Id change = *operators_.preconditions[push.op].begin();
        refilling_changes_[tested.fact].push_back(change);
        if (!refills_.try_emplace(change).second) continue;
        watch.tick(achievers_[change].size());
        for (Id op : achievers_[change]) {
          if (!changes_atoms(op)) refills_[change].push_back(op);
        }
      }
    }
  }

  // A relaxed plan uses nothing up, so it would never stop to refill. That choice is left to the caller.
  void add_refills(Id op, std::vector<int64_t>& actions, Watch& watch) const {
    for (Id need : operators_.preconditions[op]) {
      const auto changes = refilling_changes_.find(need);
      if (changes == refilling_changes_.end()) continue;
      for (Id change : changes->second) {
        watch.tick(refills_.at(change).size());
        for (Id refill : refills_.at(change)) {
          if (applies(refill)) actions.push_back(operators_.actions[refill]);
        }
      }
    }
  }

  bool undoes_goal(Id fact) const {
    const Id goal = numbers_[opposite(facts_[fact])];
    return goal != kNone && goal < num_goals_ && truth_[goal];
  }

  // Loading a parcel moves its truck, and not the reverse, so the parcel comes first.
  std::pair<Id, Id> urgency(Id fact) const { return {levels_[fact], costs_[fact]}; }

  // Kosaraju's algorithm on the graph from preconditions through operators to effects. A fact's level is the place of
  // its component in a topological order. What an action does to numbers in passing would join all components in one.
  void order_causally(Watch& watch) {
    const Id count = size() + operators_.preconditions.size();  // Facts, and then operators.
    std::vector<Id> finished, marks(count, kNone);
    std::vector<std::pair<Id, Id>> stack;
    const auto is_in_passing = [&](Id fact, Id op) { return facts_[fact] >= 2 * num_atoms_ && changes_atoms(op); };
    const auto visit = [&](Id root, Id mark, const Lists& of_facts, const Lists& of_operators) {
      if (marks[root] != kNone) return;
      for (marks[root] = mark, stack.emplace_back(root, 0); !stack.empty(); watch.tick()) {
        auto& [node, done] = stack.back();
        const Lists::Range edges = node < size() ? of_facts[node] : of_operators[node - size()];
        if (done == edges.size()) {
          finished.push_back(node), stack.pop_back();
        } else if (const Id next = edges.first[done++] + (node < size() ? size() : 0); marks[next] == kNone) {
          const Id fact = std::min(node, next), op = std::max(node, next) - size();
          const bool is_effect = (node < size()) == (&of_facts == &achievers_);
          if (!(is_effect && is_in_passing(fact, op))) marks[next] = mark, stack.emplace_back(next, 0);
        }
      }
    };
    for (Id fact = 0; fact < size(); ++fact) visit(fact, 0, users_, operators_.effects);
    const std::vector<Id> order(finished.rbegin(), finished.rend());
    marks.assign(count, kNone);
    for (size_t i = 0; i < order.size(); ++i) visit(order[i], static_cast<Id>(i), achievers_, operators_.preconditions);
    levels_.assign(marks.begin(), marks.begin() + size());
  }

  Engine& engine_;
  Operators operators_;
  const Id num_atoms_;
  const std::vector<Id> facts_;  // As `fact_of` gives them.
  const Id num_goals_;
  const Lists users_, achievers_;
  Links links_{engine_, operators_, facts_, num_atoms_};
  std::vector<Id> numbers_, costs_, test_of_, levels_, unconditional_;
  std::vector<Progress> untouched_, progress_;
  std::vector<char> truth_, planned_;
  std::vector<Number> stack_;
  RadixHeap queue_;
  std::pair<Id, Key> entered_{kNone, 0};  // With its key, since the number of a forgotten state goes to another.
  std::map<Id, std::vector<Id>> refilling_changes_, refills_;  // By a test's fact, and by the fact of a change.
};

}  // namespace engine
