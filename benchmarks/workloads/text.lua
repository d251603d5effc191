-- Word counts, a sieve and matrices: the input that builds are judged on.
local total = 0
for round = 1, tonumber(arg[1]) do
  local words, counts = {}, {}
  for i = 1, 8000 do words[i] = string.char(97 + i % 26, 97 + i * round % 23, 97 + i // 40 % 11) end
  for word in table.concat(words, " "):gmatch("%a+") do counts[word] = (counts[word] or 0) + 1 end
  table.sort(words)
  local composite = {}
  for i = 2, 200 do for j = i * i, 40000, i do composite[j] = true end end
  local rows = setmetatable({}, {__index = function(self, i) self[i] = {} return self[i] end})
  for i = 1, 40 do for j = 1, 40 do rows[i][j] = i * j % 7 + 0.5 end end
  for i = 1, 40 do for j = 1, 40 do for k = 1, 40 do total = total + rows[i][k] * rows[k][j] end end end
  total = total + counts[words[77]] + (composite[39999 - round] and 1 or 0)
end
print(total)
