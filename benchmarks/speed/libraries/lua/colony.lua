-- Plays SIZE turns of a game in which workers find paths to goods, fetch them and keep a journal.
local turns, seed = tonumber(arg[1]), tonumber(arg[2])
math.randomseed(seed)

local SIDE, WORKERS = 40, 60
local GOODS = { "wood", "stone", "grain", "iron ore", "clay" }

local checksum = 0
local function record(text)
  for i = 1, #text do checksum = (checksum * 1000003) ~ text:byte(i) end
end

local cells = {}
for i = 0, SIDE * SIDE - 1 do
  cells[i] = { x = i % SIDE, y = i // SIDE, slope = math.random(), neighbours = {} }
  if math.random(25) == 1 then cells[i].good = GOODS[math.random(#GOODS)] end
end
for i = 0, SIDE * SIDE - 1 do
  local function link(other)
    table.insert(cells[i].neighbours, other)
    table.insert(other.neighbours, cells[i])
  end
  if cells[i].x > 0 then link(cells[i - 1]) end
  if cells[i].y > 0 then link(cells[i - SIDE]) end
end

local function find_path(start, is_goal)
  local queue, came_from, head = { start }, { [start] = start }, 1
  while queue[head] do
    local cell = queue[head]
    if is_goal(cell) then
      local path = {}
      while cell ~= start do
        table.insert(path, 1, cell)
        cell = came_from[cell]
      end
      return path
    end
    for _, other in ipairs(cell.neighbours) do
      if not came_from[other] then
        came_from[other] = cell
        queue[#queue + 1] = other
      end
    end
    head = head + 1
  end
  return {}
end

local journal = {}
local Worker = {}
Worker.__index = Worker

function Worker:walk(is_goal)
  for _, cell in ipairs(find_path(self.cell, is_goal)) do
    self.effort = self.effort * 0.98 + math.sqrt(1 + (cell.slope - self.cell.slope) ^ 2)
    self.cell = cell
    coroutine.yield()
  end
end

function Worker:live()
  while true do
    local home, wanted = self.cell, GOODS[math.random(#GOODS)]
    self:walk(function(cell) return cell.good == wanted end)
    local facts = { name = self.name, good = wanted, place = self.cell.x .. ":" .. self.cell.y }
    journal[#journal + 1] = ("$name took $good from $place"):gsub("%$(%a+)", facts)
    self:walk(function(cell) return cell == home end)
    coroutine.yield()
  end
end

local workers = {}
for i = 1, WORKERS do
  local cell = cells[math.random(0, SIDE * SIDE - 1)]
  workers[i] = setmetatable({ name = "worker" .. i, cell = cell, effort = 0 }, Worker)
  workers[i].step = coroutine.wrap(Worker.live)
end

for turn = 1, turns do
  for _, worker in ipairs(workers) do worker:step() end
  if turn % 10 == 0 or turn == turns then
    local counts, report = {}, {}
    for word in table.concat(journal, "\n"):upper():gmatch("%S+") do
      counts[word] = (counts[word] or 0) + 1
    end
    for word, count in pairs(counts) do report[#report + 1] = ("%s=%d"):format(word, count) end
    table.sort(report)
    record(table.concat(report, ","))
    journal = {}
  end
end
for _, worker in ipairs(workers) do record(("%a"):format(worker.effort)) end
print(("%016x"):format(checksum))
