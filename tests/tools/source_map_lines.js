// node source_map_lines.js MAP SIZE: what the source-map package says of each offset of a module.
const { readFileSync } = require("node:fs");
const { SourceMapConsumer } = require("source-map");

const [path, size] = process.argv.slice(2);
SourceMapConsumer.with(readFileSync(path, "utf8"), null, (map) => {
  const places = Array.from({ length: Number(size) }, (_, column) =>
    map.originalPositionFor({ line: 1, column }),
  );
  const segments = [];
  map.eachMapping((segment) => segments.push(segment));
  console.log(JSON.stringify({ places, segments }));
});
