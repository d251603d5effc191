-- Writes SIZE orders as CSV, parses them, prices them by rules and reports on the customers.
local size, seed = tonumber(arg[1]), tonumber(arg[2])
math.randomseed(seed)

local checksum = 0
local function record(text)
  for i = 1, #text do checksum = (checksum * 1000003) ~ text:byte(i) end
end

local function make_chooser(count)
  local names = {}
  for i = 1, count do
    local letters = {}
    for j = 1, math.random(4, 10) do letters[j] = string.char(math.random(97, 122)) end
    names[i] = table.concat(letters)
  end
  return function() return names[math.floor(count * math.random() ^ 3) + 1] end
end

local function make_csv()
  local customer, product, lines = make_chooser(800), make_chooser(200), {}
  for id = 1, size do
    lines[id] = ("%d,%s,%s,%d,%d"):format(
      id, customer(), product(), math.random(20), math.random(50, 9000))
  end
  return table.concat(lines, "\n")
end

local function parse(csv)
  local orders = {}
  for line in csv:gmatch("[^\n]+") do
    local id, customer, product, count, cents = line:match("^(%d+),(%a+),(%a+),(%d+),(%d+)$")
    orders[#orders + 1] = {
      id = tonumber(id), customer = customer, product = product,
      count = tonumber(count), price = tonumber(cents) / 100,
    }
  end
  return orders
end

local function discount(rate, applies)
  return function(order, amount) return applies(order) and amount * (1 - rate) or amount end
end

local rules = {
  discount(0.10, function(order) return order.count >= 10 end),
  discount(0.05, function(order) return order.price > 60 end),
  discount(0.02, function(order) return order.product:sub(1, 1) < "h" end),
  function(_, amount) return amount + math.max(2.5, amount * 0.01) end,
}

local Account = {}
Account.__index = Account

function Account.new(name)
  return setmetatable({ name = name, amounts = {}, products = {}, total = 0 }, Account)
end

function Account:add(order, amount)
  table.insert(self.amounts, amount)
  self.products[order.product] = (self.products[order.product] or 0) + order.count
  self.total = self.total + amount
end

function Account:summary()
  table.sort(self.amounts)
  local mean, squares, favourite, most = self.total / #self.amounts, 0, "", 0
  for _, amount in ipairs(self.amounts) do squares = squares + (amount - mean) ^ 2 end
  for product, count in pairs(self.products) do
    if count > most or count == most and product < favourite then
      favourite, most = product, count
    end
  end
  return ("%-12s %a %a %s"):format(self.name:gsub("^%l", string.upper),
    self.amounts[#self.amounts // 2 + 1], math.sqrt(squares / #self.amounts), favourite)
end

local by_name, accounts = {}, {}
for _, order in ipairs(parse(make_csv())) do
  local amount = order.count * order.price
  for _, rule in ipairs(rules) do amount = rule(order, amount) end
  if not by_name[order.customer] then
    by_name[order.customer] = Account.new(order.customer)
    accounts[#accounts + 1] = by_name[order.customer]
  end
  by_name[order.customer]:add(order, amount)
end
table.sort(accounts, function(a, b)
  if a.total ~= b.total then return a.total > b.total end
  return a.name < b.name
end)
for _, account in ipairs(accounts) do record(account:summary()) end
print(("%016x"):format(checksum))
