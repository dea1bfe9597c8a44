# Northwind, Microsoft's sample trading company (MIT).
# Put this file beside the CSV files, or load it with --data FOLDER.
#
# Freight is charged by the order, so it has a cube of its own: joined to the lines, it would be
# counted once for each of them. `-m revenue -m orders.freight` shows both.

tables:
  order_details: order_details.csv
  orders: orders.csv
  customers: customers.csv
  products: products.csv
  categories: categories.csv
  suppliers: suppliers.csv
  employees: employees.csv
  shippers: shippers.csv

dimensions:
  customer:
    table: customers
    key: customerID
    levels:
      country: country
      city: city
      id: {sql: customerID, caption: companyName}
  product:
    table: products
    key: productID
    joins:
      - {table: categories, using: categoryID}
      - {table: suppliers, using: supplierID}
    levels: {category: categoryName, item: productName}
    attributes: {supplier: suppliers.companyName}
  employee:
    table: employees
    key: employeeID
    levels:
      id: {sql: employeeID, caption: "firstName || ' ' || lastName"}
  shipper:
    table: shippers
    key: shipperID
    levels: {name: companyName}
  time: {calendar: true}

cubes:
  sales:
    table: order_details
    joins: [{table: orders, using: orderID}]
    dimensions:
      customer: customerID
      product: productID
      employee: employeeID
      shipper: shipVia
      time: orderDate
      ship_time: {dimension: time, key: shippedDate}
    measures:
      revenue: {sql: sum(unitPrice * quantity * (1 - discount)), format: "$,.2f"}
      units: sum(quantity)
      discounts: {sql: sum(unitPrice * quantity * discount), format: "$,.2f"}
  orders:
    table: orders
    dimensions:
      customer: customerID
      employee: employeeID
      shipper: shipVia
      time: orderDate
      ship_time: {dimension: time, key: shippedDate}
    measures:
      orders: count(*)
      freight: {sql: sum(freight), format: "$,.2f"}
      days_to_ship: {sql: avg(shippedDate - orderDate), format: ".1f"}
