/** Code-unit order, which is the same in every locale. */
export function compareText(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

export function sortedUnique(values: Iterable<string>): string[] {
  return [...new Set(values)].sort();
}

/** The first of the values with each key, in order. */
export function uniqueBy<T>(values: Iterable<T>, keyOf: (value: T) => unknown): T[] {
  const firsts = new Map<unknown, T>();
  for (const value of values) remember(firsts, keyOf(value), () => value);
  return [...firsts.values()];
}

export function groupBy<T, K>(values: Iterable<T>, keyOf: (value: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const value of values) {
    const key = keyOf(value);
    const group = groups.get(key);
    if (group) group.push(value);
    else groups.set(key, [value]);
  }
  return groups;
}

/** The groups of `groupBy` without their keys. Each has a first value. */
export function groupsOf<T>(values: Iterable<T>, keyOf: (value: T) => unknown): [T, ...T[]][] {
  return [...groupBy(values, keyOf).values()] as [T, ...T[]][];
}

interface Store<K, V> {
  has(key: K): boolean;
  get(key: K): V | undefined;
  set(key: K, value: V): unknown;
}

/** The value stored under `key`, computed on first use. */
export function remember<K, V>(store: Store<K, V>, key: K, compute: () => NoInfer<V>): V {
  const known = store.get(key);
  if (known !== undefined || store.has(key)) return known as V;
  const value = compute();
  store.set(key, value);
  return value;
}

/** Remembers a pure function's result for as long as its argument lives. */
export function memoize<K extends object, V>(compute: (key: K) => V): (key: K) => V {
  const results = new WeakMap<K, V>();
  return (key) => results.get(key) ?? remember(results, key, () => compute(key));
}
