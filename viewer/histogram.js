// Weights and the heap's size in equal steps of time.
import { MICROSECOND, Profile, THREAD_STATES } from "./profile.js";
import { takenSamples, takenThreads } from "./selection.js";

/** For each thread state, the weight in each step. A span is spread over its time. @param {Profile} profile @param {import("./selection.js").Filter} filter @param {number} count */
export function weightsOverTime(profile, filter, count) {
  const { times, weights, sampleThread, sampleState, events, duration } = profile;
  const isTaken = takenSamples(profile, profile.tree, filter);
  const isThreadTaken = takenThreads(profile, filter);
  const { hasSpans } = events[filter.event];
  const bars = THREAD_STATES.map(() => new Float64Array(count));
  /** How many more spans cover all of a step than of the one before, so a long span costs no more. */
  const covers = THREAD_STATES.map(() => new Float64Array(count + 1));
  const step = duration / count;
  const stepWeight = step * MICROSECOND;
  for (let i = 0; i < times.length; i++) {
    if ((isTaken && !isTaken[i]) || !isThreadTaken[sampleThread[i]]) continue;
    const bar = bars[sampleState[i]];
    const end = times[i] / step;
    const start = hasSpans ? Math.max(end - weights[i] / stepWeight, 0) : end;
    const first = Math.min(Math.floor(start), count - 1);
    const last = Math.min(Math.floor(end), count - 1);
    if (first === last) {
      bar[last] += weights[i];
      continue;
    }
    bar[first] += (first + 1 - start) * stepWeight;
    bar[last] += (end - last) * stepWeight;
    covers[sampleState[i]][first + 1]++;
    covers[sampleState[i]][last]--;
  }
  bars.forEach((bar, state) => {
    for (let i = 0, spans = 0; i < count; i++) bar[i] += (spans += covers[state][i]) * stepWeight;
  });
  return bars;
}

/** The highest level in each step. @param {Profile} profile @param {number} count */
export function heapOverTime({ heapTimes, heapBytes, duration }, count) {
  const levels = new Float64Array(heapTimes.length && count);
  for (let step = 0, next = 0; step < levels.length; step++) {
    levels[step] = heapBytes[next - 1] ?? 0;
    for (; next < heapTimes.length && heapTimes[next] * count <= (step + 1) * duration; next++)
      levels[step] = Math.max(levels[step], heapBytes[next]);
  }
  return levels;
}
