-- Trees, closures, sorting and some text: the input that profiles are made on.
local function tree(depth) return depth == 0 and {} or {tree(depth - 1), tree(depth - 1)} end
local function count(node) return node[1] and 1 + count(node[1]) + count(node[2]) or 1 end
local total = 0
for round = 1, tonumber(arg[1]) do
  total = total + count(tree(12))
  local items, names = {}, {}
  for i = 1, 5000 do
    items[i] = (i * 7919 + round) % 1009 / 3
    names["key" .. i % 700] = string.format("%d:%s", i, items[i]):gsub("%d", "x")
  end
  table.sort(items, function(a, b) return a > b end)
  for name, value in pairs(names) do total = total + #name + #value:sub(2) + (value:find("x:") or 0) end
  total = total + items[100] // 1
end
print(total)
